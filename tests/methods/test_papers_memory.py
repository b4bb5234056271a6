"""`mgmm`, `ggmm` and `mog` stay within the memory budget."""

import re
import tracemalloc

import numpy as np
import pytest
from planted_factors import low_rank, with_noise

from clearcube import denoise_file


@pytest.fixture
def run(tmp_path):
    def traced(cube, **options):
        np.save(tmp_path / "in.npy", cube.astype(np.float32))
        tracemalloc.start()
        try:
            summary = denoise_file(
                tmp_path / "in.npy", tmp_path / "out.npy", band_axis=2, max_iter=1, **options
            )
            return summary, tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return traced


def named_budget(run, cube, **options):
    with pytest.raises(ValueError, match=r"budget \(--memory\) of \d+MB") as refusal:
        run(cube, **options)
    return int(re.findall(r"(\d+)MB", str(refusal.value))[0]) << 20


@pytest.mark.parametrize("components", [1, 3])
def test_the_budget_that_mgmm_names_holds_its_band_matrices(run, components):
    sigma = np.random.default_rng(0).choice([0.05, 0.1, 0.2], (24, 24, 1), p=[0.6, 0.3, 0.1])
    cube = low_rank((24, 24, 300)) + sigma * np.random.default_rng(1).standard_normal((24, 24, 300))
    options = {"method": "mgmm", "components": components, "rank": 3}
    budget = named_budget(run, cube, memory="8MB", **options)
    summary, peak = run(cube, memory=budget, **options)
    assert len(summary.mixture.weights) == components
    assert budget / 3 < peak < budget


@pytest.mark.parametrize("method", ["mgmm", "ggmm"])
def test_a_rank_too_high_for_the_budget_names_one_that_holds(run, method):
    cube = with_noise(low_rank((100, 100, 120), rank=70))
    options = {"method": method, "rank": 70}
    budget = named_budget(run, cube, memory="24MB", **options)
    assert budget / 3 < run(cube, memory=budget, **options)[1] < budget


@pytest.mark.parametrize("method", ["mgmm", "ggmm", "mog"])
def test_gaps_in_a_scene_of_high_rank_fit_in_the_budget(run, method):
    cube = with_noise(low_rank((70, 70, 100), rank=40))
    cube[np.random.default_rng(2).random(cube.shape) < 0.01] = np.nan
    summary, peak = run(cube, method=method, memory="48MB")
    assert summary.rank >= 40
    assert peak < 48 << 20
