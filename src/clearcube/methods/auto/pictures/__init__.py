"""The model of a picture, or of a stack of few bands: no low rank, so neighbouring pixels do all the work.

faults    impulses, dead lines and gaps
stripes   an offset for each line
noise     the noise's spectrum, colour and growth with brightness
pyramid   the patch prior at three sizes
groups    a second pass over white noise
fit, model  learning these from a sample, and applying them to strips
"""

from clearcube.methods.auto.pictures.fit import fit_picture

__all__ = ["fit_picture"]
