"""The second paper's method, with the updates that it alone uses."""

from clearcube.methods.ggmm.model import METHOD as METHOD
