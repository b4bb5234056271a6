"""The two experiments: simulated noise on a clean cube, and real noise with no reference."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from clearcube import metrics
from clearcube.compare.contenders import NOISY, Attempt, Methods, attempt, resolve
from clearcube.compare.figures import Panel
from clearcube.compare.table import METRIC_COLUMNS, REAL_COLUMNS, Comparison, Row
from clearcube.engine.arrays import Array
from clearcube.engine.missing import PICTURE_BANDS
from clearcube.inputs.source import Source
from clearcube.simulate import Noise, add_noise
from clearcube.simulate.cases import CUBE_CASES, by_name

type Cases = str | Iterable[str] | Mapping[str, str | Noise]
"""Names of cases, or a mapping from labels to names or noise models."""

type View = int | slice
"""The band that a panel shows, or all three of a colour picture."""

# With real noise, the figure shows the bands at these quantiles of roughness.
SHOWN_QUANTILES = (1, 0.93, 0.5)


def run(
    clean: Array,
    methods: Methods,
    cases: Cases | None = None,
    *,
    seed: int = 0,
    bands: Sequence[int] = (),
    normalise: bool = True,
    on_row: Callable[[Row], None] = lambda row: None,
) -> Comparison:
    """Add each case's noise to `clean`, an array or an opened file, and score each method on it.

    `cases` defaults to the mgmm paper's six.
    With `normalise`, each band is first scaled to [0, 1], as in the papers; a picture is scaled as a whole.
    The figure shows `bands`, by default each case's noisiest. `on_row` receives each row when it is done.
    """
    denoisers, models, source = (
        resolve(methods),
        _models(CUBE_CASES if cases is None else cases),
        Source(clean),
    )
    _check_bands(bands, source)
    if not (source.ranges.low < source.ranges.high).any():
        raise ValueError("every band is constant, so there is no scene to compare methods on")
    reference = _normalised(source) if normalise else source.read()
    comparison = Comparison(METRIC_COLUMNS)
    for case, model in models.items():
        noisy = add_noise(reference, model, seed=seed)
        damage = np.nansum((noisy - reference) ** 2, axis=(0, 1)) * source.ranges.scene
        views = _views(bands, source, [int(damage.argmax())])
        lines = [[Panel(f"{case}, {_name(view)}\nclean", reference[..., view].copy())] for view in views]
        for label, denoiser in {NOISY: None, **denoisers}.items():
            outcome = attempt(denoiser, _as_given(noisy, source)) if denoiser else Attempt(noisy)
            scores = {} if outcome.estimate is None else metrics.scores(reference, outcome.estimate)
            comparison.rows.append(Row(label, case, scores, outcome.seconds, outcome.error))
            on_row(comparison.rows[-1])
            title = f"{label}\n{scores['mpsnr']:.2f} dB" if scores else f"{label}\nfailed"
            for line, view in zip(lines, views, strict=True):
                line.append(Panel(title, _shown(outcome.estimate, view)))
        comparison.panels.extend(lines)
    return comparison


def run_real(
    cube: Array,
    methods: Methods,
    *,
    bands: Sequence[int] = (),
    on_row: Callable[[Row], None] = lambda row: None,
) -> Comparison:
    """Run each method on `cube` as it is, and keep `bands` of each result and of what it removed.

    By default those are the roughest band, a nearly as rough one and a typical one.
    """
    denoisers, source = resolve(methods, raw_bands=True), Source(cube)
    _check_bands(bands, source)
    noisy = source.read()
    views = _views(bands, source, _rough_bands(noisy, np.flatnonzero(source.ranges.scene)))
    comparison = Comparison(REAL_COLUMNS)
    results = [[Panel(f"{_name(view)}\ninput", noisy[..., view].copy())] for view in views]
    residuals = [[Panel("", None)] for _ in views]
    for label, denoiser in denoisers.items():
        outcome = attempt(denoiser, _as_given(noisy, source))
        removed = None if outcome.estimate is None else noisy - outcome.estimate
        scores = {} if removed is None else _removal(removed[..., source.ranges.scene])
        comparison.rows.append(Row(label, "real", scores, outcome.seconds, outcome.error))
        on_row(comparison.rows[-1])
        for view, result, residual in zip(views, results, residuals, strict=True):
            result.append(Panel(label if scores else f"{label}\nfailed", _shown(outcome.estimate, view)))
            residual.append(Panel(f"input − {label}" if scores else "", _shown(removed, view), signed=True))
    comparison.panels.extend(line for both in zip(results, residuals, strict=True) for line in both)
    return comparison


def _models(cases: Cases) -> dict[str, Noise]:
    if not isinstance(cases, Mapping):
        cases = {name: name for name in ([cases] if isinstance(cases, str) else cases)}
    if not cases:
        raise ValueError("give one noise case or more")
    return {label: case if isinstance(case, Noise) else by_name(case) for label, case in cases.items()}


def _normalised(source: Source) -> np.ndarray:
    low, high = (source.ranges.low, source.ranges.high) if _is_cube(source) else source.ranges.limits
    return ((source.read() - low) / np.where(high > low, high - low, 1)).astype(np.float32)


def _as_given(cube: np.ndarray, source: Source) -> np.ndarray:
    """A grey picture goes to the methods without a band axis, as it came."""
    return cube if len(source.frame.axes) == 3 else cube[..., 0]


def _is_cube(source: Source) -> bool:
    return source.shape[2] > PICTURE_BANDS


def _check_bands(bands: Sequence[int], source: Source) -> None:
    if not all(0 <= band < source.shape[2] for band in bands):
        raise ValueError(f"bands must lie between 0 and {source.shape[2] - 1}, got {list(bands)}")


def _views(bands: Sequence[int], source: Source, otherwise: list[int]) -> Sequence[View]:
    return list(bands) or ([slice(None)] if source.shape[2] == PICTURE_BANDS else otherwise)


def _name(view: View) -> str:
    return "colour" if isinstance(view, slice) else f"band {view}"


def _shown(cube: np.ndarray | None, view: View) -> np.ndarray | None:
    """A copy, so that the whole cube can be freed."""
    return None if cube is None else cube[..., view].copy()


def _rough_bands(cube: np.ndarray, candidates: np.ndarray) -> list[int]:
    """Bands at `SHOWN_QUANTILES` of how much neighbouring pixels differ, for the band's contrast."""

    def roughness(band: int) -> float:
        image = cube[..., band].astype(np.float64)
        steps = sum(np.nansum(np.diff(image, axis=axis) ** 2) for axis in (0, 1))
        return steps / (np.nansum((image - np.nanmean(image)) ** 2) or 1)

    ranked = sorted(candidates.tolist(), key=roughness)
    return list(dict.fromkeys(ranked[round(share * (len(ranked) - 1))] for share in SHOWN_QUANTILES))


def _removal(removed: np.ndarray) -> dict[str, float]:
    rms = np.sqrt(np.nanmean(np.square(removed, dtype=np.float64)))
    shift = np.abs(np.nanmean(removed, axis=(0, 1), dtype=np.float64)).max()
    return dict(zip(REAL_COLUMNS, (float(rms), float(shift)), strict=True))
