import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from clearcube import denoise_file
from clearcube.report.bands import colour_bands, line_breaks
from clearcube.report.evidence import WHOLE_VALUES, grid_within


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**6), st.integers(1, 10**6), st.integers(300, 10**6))
def test_a_grid_keeps_its_budget_and_the_scenes_shape(rows, cols, pixels):
    down, across = grid_within(pixels, rows, cols)
    assert min(rows * cols, pixels // 5) <= len(down) * len(across) <= pixels
    assert down.step == across.step


def test_a_page_of_values_that_do_not_compress_stays_under_15_mb(tmp_path, report_of):
    noisy = np.random.default_rng(0).integers(-30000, 30000, (100, WHOLE_VALUES // 10_000, 100), np.int16)
    np.save(tmp_path / "in.npy", noisy)
    assert 11e6 < report_of(tmp_path / "in.npy", noisy[::-1], 5000).stat().st_size < 15e6


def test_a_constant_cube_gets_a_page(tmp_path):
    np.save(tmp_path / "in.npy", np.full((30, 30, 20), 7, np.int16))
    denoise_file(tmp_path / "in.npy", tmp_path / "out.npy", report=tmp_path / "out.html")
    assert "No noise was removed." in (tmp_path / "out.html").read_text("utf-8")


def test_true_colour_comes_from_denoised_bands_in_either_unit():
    nanometres, denoised = np.arange(400, 1000, 10.0), np.arange(60) != 15
    for wavelengths in (nanometres, nanometres / 1000):
        red, green, blue = nanometres[colour_bands(wavelengths, denoised)]
        assert (red, abs(green - 550), abs(blue - 465)) == (640, 10, 5)
    assert colour_bands(nanometres[::-1] + 1000, denoised) == [9, 30, 50]


def test_a_change_of_sampling_is_no_gap():
    assert line_breaks(np.r_[400:1000:2, 1000:1760:10, 1940:2400:10]) == [376]
