"""A scene that is denoised strip by strip comes out as it does whole."""

import numpy as np
import pytest
from landscape import SIGMA, decibels_lost, landscape, rms, spectra, with_noise

from clearcube import denoise
from clearcube.engine import layout
from clearcube.engine.layout import lay_out
from clearcube.methods.auto import METHOD, constants

CLEAN = landscape(520, 90, 40)
MEMORY = 40 << 20
LAYOUT = lay_out(CLEAN.shape, METHOD, MEMORY)


@pytest.mark.parametrize("mixed", [False, True])
def test_strips_of_a_tight_budget_lose_little_and_leave_no_seam(mixed):
    pairs = []
    for seed in (2, 3):
        rng, noisy = np.random.default_rng(seed), with_noise(CLEAN)
        if mixed:
            noisy += (rng.random(CLEAN.shape[1:]) < 0.2) * rng.normal(0, 3 * SIGMA, CLEAN.shape[1:])
            noisy[rng.random(CLEAN.shape) < 0.01] = 1
            noisy[:, 17, ::4] = 0
        pairs.append((denoise(noisy, memory=MEMORY).cube, denoise(noisy).cube))
    streamed, whole = np.stack(pairs, axis=1)
    assert len(LAYOUT.strips) > 3
    assert decibels_lost(streamed, whole, CLEAN) < (0.8 if mixed else 0.5)
    seams = [strip.start + step for strip in LAYOUT.strips[1:] for step in (-1, 0)]
    assert rms((streamed - CLEAN)[:, seams]) == pytest.approx(rms(streamed - CLEAN), rel=0.05)


@pytest.mark.parametrize("row", [70, 250, 431])
def test_a_material_and_a_highlight_survive_wherever_they_are(row):
    clean = CLEAN.copy()
    clean[row : row + 3, 40:43] = spectra(40, 1, np.random.default_rng(3))[0]
    noisy = with_noise(clean)
    noisy[row : row + 3, 60:63, 30] = 3
    result = denoise(noisy, memory=MEMORY)
    assert rms((result.cube - clean)[row : row + 3, 40:43]) < 1.3 * SIGMA
    assert (result.cube[row : row + 3, 60:63, 30] >= 3).all()


def test_a_slanted_swath_comes_out_as_if_its_strips_were_denoised_whole(monkeypatch):
    rng, (row, col) = np.random.default_rng(4), np.indices(CLEAN.shape[:2])
    outside = (np.abs(col - 20 - row / 8) > 18) | (row >= LAYOUT.strips[-1].start - 5)
    noisy = with_noise(CLEAN) + rng.normal(0, SIGMA, CLEAN.shape[1:])
    struck = (rng.random(CLEAN.shape) < 0.002) & ~outside[..., None]
    noisy[struck], noisy[outside] = 3, -9999
    result = denoise(noisy, nodata=-9999, memory=MEMORY)
    cube, uncertainty, components = result.cube, result.uncertainty, result.component_images
    assert (cube[outside] == -9999).all() and result.replaced[struck].all()
    assert np.isnan(uncertainty[outside]).all() and np.isnan(components[outside]).all()
    monkeypatch.setattr(constants, "WIDEST_SWATH", 0)
    whole = denoise(noisy, nodata=-9999, memory=MEMORY)
    assert 0 < rms(cube - whole.cube) < 0.05 * SIGMA
    assert decibels_lost(cube[~outside], whole.cube[~outside], CLEAN[~outside]) < 0.05
    assert np.median(np.abs(uncertainty / whole.uncertainty - 1)[~outside]) < 0.01
    assert rms((components - whole.component_images)[~outside]) < 0.1


def test_a_single_column_streams():
    clean = CLEAN[:, :1]
    assert rms(denoise(with_noise(clean), memory=400_000).cube - clean) < 0.5 * SIGMA


@pytest.mark.parametrize("top", [100, 300])
def test_one_island_in_a_long_sea_is_denoised_as_well(top):
    clean = np.tile(0.05 * np.exp(-np.arange(40) / 12), (1500, 90, 1))
    clean *= 1 + 0.05 * np.sin(np.arange(1500) / 9)[:, None, None]
    island = np.s_[top : top + 8, 30:60]
    clean[island] = CLEAN[island]
    result = denoise(with_noise(clean, 0.002), memory=12 << 20)
    assert rms((result.cube - clean)[island]) < 0.7 * 0.002


def test_strips_of_the_default_budget_lose_under_a_tenth_of_a_decibel(monkeypatch):
    clean = landscape(500, 300, 60).astype(np.float32)
    noisy = with_noise(clean).astype(np.float32)
    assert not lay_out(clean.shape, METHOD, None).whole
    streamed = denoise(noisy).cube
    monkeypatch.setattr(layout, "WHOLE_VALUES", clean.size)
    assert decibels_lost(streamed, denoise(noisy).cube, clean) < 0.1
