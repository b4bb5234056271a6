"""What `denoise_file` returns."""

import math
from dataclasses import dataclass

from clearcube.results.fitted import Fitted, size_in_words


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary(Fitted):
    """What was found in a file and done to it."""

    shape: tuple[int, int, int]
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
        kept = max(0 if plan.settings.keep is None else len(plan.settings.keep) for plan in self.plans)

        def share(count: int, remark: str = "") -> str:
            values = "value" if count == 1 else "values"
            return f"{count:,} {values} ({100 * count / math.prod(self.shape):.2g}%){remark}" if count else ""

        facts = {
            "size": size_in_words(self.shape),
            "note": "; ".join(self.notes),
            **super().facts(),
            "spectra kept": str(kept or ""),
            "replaced as faults": share(self.replaced_count) or "none",
            "saturated at the sensor": share(self.saturated_count),
            "did not fit the dtype": share(self.clipped_count, ", saturated at its limits"),
            "not carried over": "; ".join(self.dropped),
        }
        return {name: fact for name, fact in facts.items() if fact}
