"""The first paper's method, with the updates that it alone uses."""

from clearcube.methods.mgmm.model import METHOD as METHOD
