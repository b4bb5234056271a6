"""Cut a matrix and its gaps into blocks of rows."""

from clearcube.engine.arrays import Array
from clearcube.engine.threads import blocks


def row_blocks(values: Array, missing: Array | None) -> list[tuple[Array, Array | None]]:
    """Views of both, each a cache's worth."""
    return [(values[rows, :], None if missing is None else missing[rows, :]) for rows in blocks(values)]
