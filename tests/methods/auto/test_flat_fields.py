"""Detectors that differ by many times the noise are evened out, and the scene is not."""

import array_api_strict
import numpy as np
import pytest
from landscape import decibels_lost, landscape, rms, spectra, with_noise

from clearcube import denoise, fit
from clearcube.methods.auto import sweep
from clearcube.methods.auto.stripes.lines import COLUMNS
from clearcube.methods.auto.stripes.pilot import pilot_fit

ROWS, COLS, BANDS, SIGMA = 90, 80, 100, 0.002
ROW, COL = np.indices((ROWS, COLS))
LAND = landscape(ROWS, COLS, BANDS, materials=5)
COAST = np.where((ROW < 20 + COL / 2)[..., None], 0.05 * LAND, LAND)

DETECTORS = {
    "single": lambda rng: rng.random((COLS, BANDS)) < 0.05,
    "whole columns": lambda rng: rng.random((COLS, 1)) < 0.15,
    "whole bands": lambda rng: rng.random(BANDS) < 0.15,
    "all": lambda rng: True,
}


def errors(rng, detectors, size):
    found = rng.normal(0, size, (COLS, BANDS)) * DETECTORS[detectors](rng)
    # What all columns share cannot be told from the scene.
    return found - found.mean(axis=0) * found.all(axis=0)


@pytest.mark.parametrize(
    ("detectors", "left"), [("single", 0.1), ("whole columns", 0.45), ("whole bands", 0.3), ("all", 0.3)]
)
def test_gains_are_removed_from_lines_that_cross_a_coast(detectors, left):
    noisy = with_noise(COAST * (1 + errors(np.random.default_rng(0), detectors, 0.08)), SIGMA)
    result = denoise(noisy)
    assert rms(result.cube - COAST) < left * rms(noisy - COAST)
    assert "gain stripes along columns" in result.findings


@pytest.mark.parametrize(
    ("detectors", "offset", "gain"),
    [("all", 0.3 * SIGMA, 0), ("all", 0, 0.1), ("single", 30 * SIGMA, 0), ("whole bands", 0, 0.1)],
)
def test_rows_are_searched_for_faint_stripes_and_for_those_that_became_components(detectors, offset, gain):
    rng = np.random.default_rng(4)
    noisy = with_noise(LAND * (1 + errors(rng, detectors, gain)), SIGMA) + errors(rng, detectors, offset)
    assert any("along rows" in finding for finding in denoise(noisy.swapaxes(0, 1)).findings)


def test_even_rows_are_not_searched_and_stripes_take_two_sweeps(monkeypatch):
    searched, destripe = set(), sweep.destripe
    monkeypatch.setattr(sweep, "destripe", lambda *given: searched.add(given[3]) or destripe(*given))
    noisy = with_noise(LAND, SIGMA) + errors(np.random.default_rng(5), "single", 5 * SIGMA)
    model = fit(noisy).plan.model
    assert (searched, model.iterations, model.converged) == ({COLUMNS}, 2, True)


def test_a_device_finds_the_same_gains():
    noisy = with_noise(COAST * (1 + errors(np.random.default_rng(0), "single", 0.08)), SIGMA)
    model = fit(noisy)
    found, expected = (denoise(cube, model=model).cube for cube in (array_api_strict.asarray(noisy), noisy))
    assert rms(np.asarray(found) - expected) < 0.05 * SIGMA


def test_a_detector_may_have_both_a_gain_and_an_offset():
    rng = np.random.default_rng(1)
    noisy = with_noise(COAST * (1 + errors(rng, "all", 0.04)) + errors(rng, "all", 0.01), SIGMA)
    error, before = denoise(noisy).cube - COAST, noisy - COAST
    assert rms(error - error.mean(axis=0)) < 0.3 * rms(before - before.mean(axis=0))


def test_strong_stripes_in_a_few_bands_cost_the_others_little():
    offsets, noisy = errors(np.random.default_rng(2), "whole bands", 20 * SIGMA), with_noise(LAND, SIGMA)
    others = ~offsets.any(axis=0)
    found, plain = (denoise(cube).cube[..., others] for cube in (noisy + offsets, noisy))
    assert decibels_lost(found, plain, LAND[..., others]) < 1


def test_faint_stripes_of_all_detectors_make_no_components():
    clean, rng = landscape(ROWS, COLS, 200), np.random.default_rng(3)
    assert denoise(with_noise(clean, SIGMA) + rng.normal(0, 1.3 * SIGMA, clean.shape[1:])).rank <= 6


@pytest.mark.parametrize("seed", range(3))
def test_a_field_that_fills_striped_columns_keeps_its_spectrum(seed):
    rng, clean = np.random.default_rng(seed), LAND.copy()
    clean[:, 45:] = spectra(BANDS, 1, rng)
    noisy = with_noise(clean, 0.02) + (rng.random((COLS, BANDS)) < 0.1) * rng.normal(0, 0.06, (COLS, BANDS))
    assert rms((denoise(noisy).cube - clean)[:, 45:]) < 0.2 * 0.02


def test_the_pilot_finds_a_slope_that_several_pixels_show_but_not_that_of_one():
    rng = np.random.default_rng(4)
    bright = np.repeat((np.arange(20) < [[8], [1]])[..., None], 50, axis=2)
    scene, residual = (
        3 * bright + rng.normal(0, 0.01, bright.shape),
        45 * bright + rng.normal(5, 1, bright.shape),
    )
    residual[:, 12] += 300
    level, slope = pilot_fit(residual, scene, np.ones((2, 20, 1)), np.full(50, 0.01))
    assert slope[0] == pytest.approx(15, abs=1)
    assert level[0] == pytest.approx(5, abs=1.5)
    assert np.mean(slope[1] == 0) > 0.9
