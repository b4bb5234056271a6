"""Each band's noise and signal-to-noise ratio, as a table that `noise=` reads back."""

import numpy as np

from clearcube.results.fitted import Fitted


def as_csv(fitted: Fitted) -> str:
    """CSV text. A band that passes through has zeros."""
    noise = fitted.noise
    mean = fitted.by_band(lambda plan: plan.units.offset + plan.units.scale * plan.mean)
    columns = {
        "band": np.arange(noise.size),
        **({} if fitted.wavelengths is None else {"wavelength": fitted.wavelengths}),
        "noise": noise,
        "mean": mean,
        "snr": np.divide(mean, noise, out=np.zeros(noise.size), where=noise > 0),
    }
    rows = (",".join(f"{value:.7g}" for value in row) for row in zip(*columns.values(), strict=True))
    return "\n".join([",".join(columns), *rows, ""])
