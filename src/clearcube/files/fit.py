"""Files to a model: fit them together, and write the model atomically."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clearcube.engine.arrays import Progress
from clearcube.files.clashes import refuse_clashes
from clearcube.files.reading import SceneFiles
from clearcube.formats.atomic import staged
from clearcube.formats.checks import writing
from clearcube.results import model_file
from clearcube.results.fitted import labels
from clearcube.results.model import FittedModel, reusable, steps_for


def fit_files(
    paths: Sequence[str | Path],
    output: str | Path,
    *,
    overwrite: bool = False,
    variable: str | None = None,
    band_axis: int | None = None,
    mask: Any = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> FittedModel:
    """What `clearcube fit` does. The output is checked before the work starts."""
    refuse_clashes({paths[0]: {"save_model": output}}, also_read=[*paths[1:], mask, options.get("noise")])
    files = SceneFiles(tuple(map(Path, paths)), variable, band_axis, mask, options.get("nodata"))
    with files.opened() as (_, scene), staged(output, overwrite) as temporary:
        with files.job(scene, steps_for(scene, **options), scheduler, progress) as job:
            model = FittedModel(plans=reusable(job.fit()), **labels(scene))
        with writing(Path(output)):
            model_file.write(temporary, model)
    return model
