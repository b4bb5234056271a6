import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clearcube import denoise, methods
from clearcube.engine.contract import Method
from clearcube.engine.layout import STRIP_BYTES, lay_out
from clearcube.methods.unchanged import Unchanged

SPATIAL = Method(None, halo=4)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 20_000), st.integers(1, 3000), st.integers(1, 400), st.sampled_from([0, 6]))
def test_strips_cover_every_row_once_and_fit_the_budget(rows, cols, bands, halo):
    layout = lay_out((rows, cols, bands), Method(None, halo=halo), 1 << 30)
    assert [row for strip in layout.strips for row in range(rows)[strip]] == list(range(rows))
    tallest = min(layout.strips[0].stop + 2 * halo, rows)
    assert layout.ahead * tallest * cols * bands * (STRIP_BYTES + 10) <= 1 << 30
    assert 0 < layout.tile[0] <= rows and 0 < layout.tile[1] <= cols
    assert layout.tiles * math.prod(layout.tile) * bands <= 15_000_000


@pytest.mark.parametrize("shape", [(500, 1000, 200), (30, 30, 2000), (1, 100_000, 100), (6, 6, 20_000)])
def test_a_budget_that_is_too_small_names_one_that_will_do(shape):
    with pytest.raises(ValueError, match=r"(\d+)MB or more") as refusal:
        lay_out(shape, SPATIAL, 32 << 20)
    needed = int(str(refusal.value).split("MB")[0].split()[-1])
    lay_out(shape, SPATIAL, needed << 20)
    with pytest.raises(ValueError, match="memory budget"):
        lay_out(shape, SPATIAL, needed - 1 << 20)


def sample_of(cube, monkeypatch, **options):
    """The tiles that a method is fitted on, in the scene's units."""
    seen = []

    def fit(sample, request):
        values = sample.values * request.units.scale + request.units.offset
        values = values if sample.missing is None else np.where(sample.missing, np.nan, values)
        seen.append(values.reshape(-1, request.tile_rows, *values.shape[1:]))
        return Unchanged.of(values.shape[-1])

    monkeypatch.setattr(methods, "by_name", lambda _: Method(fit, halo=2))
    denoise(cube, **options)
    return seen[0]


def places(rows, cols):
    """Each pixel holds its row and its column."""
    return np.tile(np.indices((rows, cols), np.float32).transpose(1, 2, 0) + 1, 7)


def test_tiles_are_windows_spread_over_rows_and_columns(monkeypatch):
    tiles = np.rint(sample_of(places(700, 500), monkeypatch, memory="20MB"))
    corners = tiles[:, :1, :1, :2]
    np.testing.assert_array_equal(
        tiles[..., :2] - corners + 1, [places(*tiles.shape[1:3])[..., :2]] * len(tiles)
    )
    assert len(np.unique(corners, axis=0)) == len(tiles) >= 9
    quarters = {(row > 350, col > 250) for row, col in corners.reshape(-1, 2).tolist()}
    assert len(quarters) == 4


@pytest.mark.parametrize("fill", [np.nan, -9999, 0])
@pytest.mark.parametrize("data", [np.s_[0:30, 440:], np.s_[:, 100:260]])
def test_empty_tiles_are_traded_for_those_with_data(fill, data, monkeypatch):
    cube = np.full((700, 500, 14), fill, np.float32)
    cube[data] = places(700, 500)[data]
    present = ~np.isnan(sample_of(cube, monkeypatch, memory="30MB")[..., 0])
    assert present.any(axis=(1, 2)).all()
    assert present.sum() >= min(cube[data][..., 0].size * 0.9, 15_000)
