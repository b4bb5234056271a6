"""What `fit` returns: a filter for any scene of the same sensor."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clearcube import methods
from clearcube.execution.plan import Plan
from clearcube.execution.scene import Scene
from clearcube.execution.steps import Plans, Steps
from clearcube.formats.atomic import staged
from clearcube.formats.checks import writing
from clearcube.inputs.options import settings_for
from clearcube.inputs.wavelengths import require_same_bands
from clearcube.results import model_file
from clearcube.results.fitted import Fitted


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FittedModel(Fitted):
    """Give it to `denoise` as `model`, and tiles of a mosaic or scans of a series get the same filter."""

    def __repr__(self) -> str:
        return f"FittedModel(bands={self.noise.size}, method={self.method!r}, rank={self.rank})"

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the model as arrays and JSON, for `clearcube.load_model`."""
        with staged(path, overwrite) as temporary, writing(Path(path)):
            model_file.write(temporary, self)


def load_model(path: str | Path) -> FittedModel:
    """Read a file that `FittedModel.save` or `clearcube fit` wrote. No code in it is run."""
    return FittedModel(**model_file.read(Path(path)))


def reusable(plans: Sequence[Plan]) -> Plans:
    """The plans of a fit, if they can serve another scene."""
    for plan in plans:
        if 0 < plan.units.bands.size < methods.by_name(plan.settings.method).whole_rows_below:
            raise ValueError(
                f"method {plan.settings.method!r} fits each picture by itself: use 'auto' for a model"
            )
    return tuple(plans)


def steps_for(scene: Scene, *, model: Any = None, extras: tuple[str, ...] = (), **options: Any) -> Steps:
    """The work on a scene under the options of `clearcube.denoise`, with a `model` in place of the fit."""
    settings = settings_for(scene, **options)
    if model is None:
        return Steps.of(scene, settings, extras=extras)
    model = load_model(Path(model)) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, FittedModel):
        raise ValueError(f"model must come from clearcube.fit or load_model, got {type(model).__name__}")
    given = {
        "rank": settings.rank,
        "max_iter": settings.max_iter,
        "noise": settings.noise,
        **settings.options,
    }
    given["method"] = None if settings.method in ("auto", model.method) else settings.method
    if fixed := [name for name, value in given.items() if value is not None]:
        raise ValueError(f"{fixed[0]} cannot be given with a model: give it to the fit instead")
    require_same_bands(scene, model.noise.size, model.wavelengths, "the model")
    saved: Plans = tuple(model.plans)
    scene = replace(scene, segments=tuple(plan.bands for plan in saved))
    return Steps.of(scene, replace(settings, method=model.method), saved=saved, extras=extras)
