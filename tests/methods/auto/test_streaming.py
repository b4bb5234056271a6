"""A scene that is denoised strip by strip comes out as it does whole."""

import numpy as np
import pytest
from landscape import SIGMA, decibels_lost, landscape, rms, spectra, with_noise

from clearcube import denoise
from clearcube.engine.layout import lay_out
from clearcube.methods.auto import METHOD

CLEAN = landscape(520, 90, 40)
MEMORY = 40 << 20
LAYOUT = lay_out(CLEAN.shape, METHOD, MEMORY)


@pytest.mark.parametrize("mixed", [False, True])
def test_strips_lose_under_a_tenth_of_a_decibel_and_leave_no_seam(mixed):
    rng = np.random.default_rng(2)
    noisy = with_noise(CLEAN)
    if mixed:
        noisy += (rng.random(CLEAN.shape[1:]) < 0.2) * rng.normal(0, 3 * SIGMA, CLEAN.shape[1:])
        noisy[rng.random(CLEAN.shape) < 0.01] = 1
        noisy[:, 17, ::4] = 0
    streamed = denoise(noisy, memory=MEMORY).cube
    assert len(LAYOUT.cuts) > 3
    assert decibels_lost(streamed, denoise(noisy).cube, CLEAN) < 0.1
    seams = [cut.kept.start + step for cut in LAYOUT.cuts[1:] for step in (-1, 0)]
    assert rms((streamed - CLEAN)[seams]) == pytest.approx(rms(streamed - CLEAN), rel=0.05)


def test_a_material_and_a_highlight_that_the_sample_missed_survive():
    row = LAYOUT.sample_rows[1].stop + 3
    assert row + 3 < LAYOUT.sample_rows[2].start
    clean = CLEAN.copy()
    clean[row : row + 3, 40:43] = spectra(40, 1, np.random.default_rng(3))[0]
    noisy = with_noise(clean)
    noisy[row : row + 3, 60:63, 30] = 3
    result = denoise(noisy, memory=MEMORY)
    assert rms((result.cube - clean)[row : row + 3, 40:43]) < 1.3 * SIGMA
    assert (result.cube[row : row + 3, 60:63, 30] >= 3).all()


def test_a_single_column_streams():
    clean = CLEAN[:, :1]
    assert rms(denoise(with_noise(clean), memory=300_000).cube - clean) < 0.5 * SIGMA
