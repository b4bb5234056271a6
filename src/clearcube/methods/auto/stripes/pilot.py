"""A first fit to a few pixels of each line, about which all its values are then clipped.

Weights that fall with the square find the cluster nearest zero, however far off that is.
"""

from clearcube.engine.arrays import Array, bounded, namespace
from clearcube.engine.scatter import update_rows
from clearcube.methods.auto import constants as c


def pilot_fit(residual: Array, scene: Array, voters: Array, sigma: Array) -> tuple[Array, Array]:
    """(lines, 1, bands): the level of (lines, pixels, bands) residuals, and their slope on the `scene`.

    The residuals are in units of `sigma`. Without the slope, a gain would be clipped as if it were impulses.
    """
    xp = namespace(residual)
    ones, say = xp.ones_like(residual[:1, :, :1]).mT, _says(residual, voters)
    level = ones @ (residual * say) / (ones @ say + 1e-30)
    strays = ones @ voters - ones @ _says(residual - level, voters)
    # From here on, a row is one band of one line.
    others = (xp.broadcast_to(voters, residual.shape), xp.broadcast_to(sigma, level.shape))
    level, slope = update_rows(
        strays[:, 0, :] > c.PILOT_STRAYS,
        _sloping,
        (level.mT, xp.zeros_like(level.mT)),
        *(part.mT for part in (strays, residual, scene, *others)),
    )
    return level.mT, slope.mT


def _sloping(
    level: Array, slope: Array, strays: Array, residual: Array, scene: Array, voters: Array, sigma: Array
) -> tuple[Array, Array]:
    """The fit with a slope, where that leaves clearly fewer `strays` than the level alone."""
    xp, misfit = namespace(residual), residual - level

    def total(first: Array, second: Array) -> Array:
        return xp.vecdot(first, second)[..., None]

    for _ in range(c.PILOT_ROUNDS):
        say = _says(misfit, voters)
        say /= xp.sum(say, axis=-1, keepdims=True) + 1e-30
        centre, height = total(scene, say), total(residual, say)
        varied, misfit = scene - centre, residual - height
        say *= varied
        slope = total(say, misfit) / (total(say, varied) + 1e-12)
        slope = bounded(slope * sigma, -c.WIDEST_GAIN, c.WIDEST_GAIN) / sigma
        misfit -= slope * varied
    explained = strays - xp.sum(voters - _says(misfit, voters), axis=-1, keepdims=True)
    # By ramps, since rounding would tip a step. The second spares the rows that the host leaves out.
    share = bounded(explained - c.PILOT_WITNESSES, 0.0, 1.0) * bounded(strays - c.PILOT_STRAYS, 0.0, 1.0)
    return level + share * (height - slope * centre - level), share * slope


def _says(misfit: Array, voters: Array) -> Array:
    """A voter has all its say where it fits, and half at the pilot's reach."""
    spread = misfit**2
    spread += c.PILOT_REACH**2
    return c.PILOT_REACH**2 * voters / spread
