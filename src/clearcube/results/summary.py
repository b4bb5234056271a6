"""What `denoise_file` returns."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from clearcube.engine.contract import STEPS
from clearcube.results.fitted import Fitted, size_in_words
from clearcube.results.verdict import Verdict

RECORDED = (
    *("shape", "method", "rank", "converged", "findings", "findings_in_words", "rebuilt_bands"),
    *("unchanged_bands", "replaced_count", "saturated_count", "clipped_count", "notes", "dropped"),
    *("wavelengths", "wavelength_units", "noise", "label_bands", "fill"),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary(Fitted):
    """What was found in a file and done to it."""

    shape: tuple[int, int, int]
    verdict: Verdict
    """Whether what was removed looks like noise."""
    replaced_count: int
    """Values judged faults and rebuilt from the rest."""
    saturated_count: int
    """Values that sat at the sensor's ceiling."""
    clipped_count: int
    """Denoised values that did not fit the file's dtype, and were set to the nearest that does."""
    notes: tuple[str, ...]
    """What was assumed or ignored in reading the file."""
    dropped: tuple[str, ...]
    """What the output's format could not carry over."""

    def facts(self) -> dict[str, str]:
        settings = self.plans[0].settings

        def share(count: int, remark: str = "") -> str:
            values = "value" if count == 1 else "values"
            return f"{count:,} {values} ({100 * count / math.prod(self.shape):.2g}%){remark}" if count else ""

        facts = {
            **self.verdict.facts(),
            "size": size_in_words(self.shape),
            "note": "; ".join(self.notes),
            **super().facts(),
            "steps": "" if settings.steps == STEPS else ", ".join(settings.steps),
            "strength": "" if settings.strength == 1 else f"{settings.strength:g}",
            "spectra kept": "" if settings.keep is None else str(len(settings.keep)),
            "replaced as faults": share(self.replaced_count) or "none",
            "saturated at the sensor": share(self.saturated_count),
            "did not fit the dtype": share(self.clipped_count, ", saturated at its limits"),
            "not carried over": "; ".join(self.dropped),
        }
        return {name: fact for name, fact in facts.items() if fact}

    def record(self) -> dict[str, Any]:
        """All of this as plain values that JSON can hold, with None for what is not a number."""
        verdict = {"looks_like_noise": self.verdict.looks_like_noise, **asdict(self.verdict)}
        fields = {name: getattr(self, name) for name in RECORDED}
        return {"verdict": _plain(verdict), **_plain(fields)}


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: np.where(np.isfinite(value), value, None).tolist() if isinstance(value, np.ndarray) else value  # type: ignore[call-overload]
        for name, value in fields.items()
    }
