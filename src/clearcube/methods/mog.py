"""`mog`: the MoG-WLRMF of Meng and De la Torre, which is `ggmm` with every shape fixed at 2."""

from dataclasses import replace
from functools import partial

from clearcube.methods.ggmm import model as ggmm

METHOD = replace(ggmm.METHOD, fit=partial(ggmm.fit, learn_shapes=False))
