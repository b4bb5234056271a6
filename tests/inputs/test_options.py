import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from PIL import Image
from planted_scene import planted, read, save_envi
from shrinking_method import use_shrinking_method

from clearcube import denoise, denoise_file
from clearcube.cli import main

NOISY = planted()[1].astype(np.float32)
NANOMETRES = 400.0 + 10 * np.arange(24)
LABELLED = xr.DataArray(NOISY, {"wavelength": NANOMETRES / 1000}, ("y", "x", "wavelength"))
SIGMA = np.linspace(0.01, 0.1, 24)


@pytest.fixture(autouse=True)
def asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_envi(tmp_path / "scene.hdr", NOISY, f"wavelength = {{{str(NANOMETRES.tolist())[1:-1]}}}")
    return use_shrinking_method(monkeypatch)


def run(line):
    outcome = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert (outcome.exit_code, outcome.stderr) == (0, "")
    return outcome.stdout


@pytest.mark.parametrize("given", ["0-1, 5, 500-520nm", [0, 1, "5", "0.5-0.52um"], "0,1,451nm,500nm-520nm"])
def test_bad_bands_are_indices_or_wavelengths(given):
    assert denoise(LABELLED, bad_bands=given).unchanged_bands == (0, 1, 5, 10, 11, 12)


def test_the_command_takes_bad_bands_and_a_painted_mask():
    hidden = np.eye(40, 28, dtype=bool)
    Image.fromarray((hidden[..., None] * [255, 0, 0]).astype(np.uint8)).save("mask.png")
    np.save("mask.npy", hidden)
    expected = denoise(NOISY, mask=hidden, bad_bands=[2, 23]).cube
    for mask in ("mask.png", "mask.npy"):
        run(f"denoise scene.hdr -o out.npy --force --mask {mask} --bad-bands 2,625-700nm --memory 400KB")
        np.testing.assert_allclose(
            np.load("out.npy"), denoise(NOISY, mask=mask, bad_bands=[2, 23], memory="400KB").cube
        )
    np.testing.assert_array_equal(denoise(NOISY, mask="mask.png", bad_bands=[2, 23]).cube, expected)
    np.testing.assert_array_equal(expected[hidden], NOISY[hidden])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u4"])
def test_what_a_method_leaves_comes_back_bit_for_bit(dtype):
    stored = (planted()[1] * 1234.567).astype(dtype)
    for options in ({"steps": "repair"}, {"strength": 0, "bad_bands": [3]}):
        np.testing.assert_array_equal(denoise(stored, **options).cube, stored)


def test_steps_strength_and_resampled_spectra_reach_the_method(asked):
    np.savetxt("gas.csv", [[300, 0], [700, 4]], delimiter=",", header="wavelength,gas", comments="")
    printed = run("denoise scene.hdr -o out.hdr --steps denoise,repair --strength 0.5 --keep gas.csv")
    assert "repair, denoise" in printed
    assert (asked[0].steps, asked[0].strength) == (("repair", "denoise"), 0.5)
    np.testing.assert_allclose(asked[0].keep * denoise(NOISY).plan.units.scale, [NANOMETRES / 100 - 3])
    np.testing.assert_allclose(read("out.hdr")[1:], 0.75 * NOISY[1:] + 0.25 * NOISY[:-1], rtol=1e-5)


def test_spectra_in_a_data_array_are_resampled_and_those_in_a_npy_file_are_not(asked):
    grid = np.linspace(300, 700, 24)
    np.save("gas.npy", NANOMETRES / 100 - 3)
    for keep in (xr.DataArray(grid / 100 - 3, {"wavelength": grid}, "wavelength"), "gas.npy"):
        scale = denoise(LABELLED, keep=keep).plan.units.scale
        np.testing.assert_allclose(asked[-1].keep * scale, [NANOMETRES / 100 - 3])


def test_an_option_given_twice_loses_nothing(asked):
    printed = run("denoise scene.hdr -o a.npy --bad-bands 1 --bad-bands 5 --steps repair --steps denoise")
    assert "bands 1, 5" in printed and asked[0].steps == ("repair", "denoise")
    twice = CliRunner().invoke(main, "denoise scene.hdr -o b.npy --keep a.csv --keep b.csv")
    assert twice.exit_code == 2 and "one file" in twice.stderr


def test_known_levels_are_the_noise_and_the_table_of_info_gives_them_back():
    np.testing.assert_allclose(denoise(NOISY, noise=SIGMA).noise, SIGMA)
    assert "0.25 in the median band" in run("denoise scene.hdr -o out.npy --noise 0.25")
    run("info scene.hdr --noise-table noise.csv --bad-bands 4")
    table, found = np.genfromtxt("noise.csv", delimiter=",", names=True), denoise(NOISY, bad_bands=[4]).noise
    np.testing.assert_allclose(table["noise"], found, rtol=1e-6)
    np.testing.assert_allclose(np.delete(table["snr"] * found - NOISY.mean(axis=(0, 1)), 4), 0, atol=0.02)
    np.testing.assert_allclose(denoise(LABELLED, noise="noise.csv", bad_bands=[4]).noise, found, rtol=1e-6)


def test_a_frame_gives_its_noise_without_its_pattern_or_its_cosmic_rays(tmp_path):
    rng = np.random.default_rng(0)
    frame = rng.uniform(5, 9, (60, 24)) + SIGMA * rng.standard_normal((80, 60, 24))
    frame[rng.random(frame.shape) < 0.001] = 4000
    np.testing.assert_allclose(denoise(NOISY, noise=frame).noise, SIGMA, rtol=0.06)
    save_envi(tmp_path / "dark.hdr", frame.astype(np.float32))
    np.testing.assert_allclose(denoise_file("scene.hdr", "out.npy", noise="dark.hdr").noise, SIGMA, rtol=0.06)


def test_a_table_of_a_b_and_c_is_evaluated_on_the_scene():
    grid = np.arange(380, 660, 7.0)
    table = {"wavelength": grid, "a": grid / 1e4, "b": 0 * grid + 0.5, "c": 0 * grid - 0.01}
    np.savetxt("noise.txt", np.c_[*table.values(), 0 * grid], header="wvl A B C rmse")
    expected = np.sqrt(np.mean((NANOMETRES / 1e4 * np.sqrt(0.5 + NOISY) - 0.01) ** 2, axis=(0, 1)))
    np.savetxt("noise.dat", columns := np.loadtxt("noise.txt"))
    np.save("noise.npy", by_band := np.c_[NANOMETRES / 1e4, [0.5] * 24, [-0.01] * 24])
    for given in (table, "noise.txt", "noise.dat", "noise.npy", columns, by_band):
        np.testing.assert_allclose(denoise(LABELLED, noise=given).noise, expected, rtol=0.01)


@pytest.mark.parametrize(
    ("cube", "options", "message"),
    [
        (NOISY, {"bad_bands": "500-520nm"}, "no wavelengths"),
        (LABELLED, {"bad_bands": "500-520"}, "need nm or um"),
        (LABELLED, {"bad_bands": "5-6nm"}, "spans 400 to 630 nm"),
        (NOISY, {"bad_bands": "1.5"}, "indices or wavelengths"),
        (NOISY, {"steps": "polish"}, "one or more of repair"),
        (NOISY, {"steps": []}, "one or more of repair"),
        (NOISY, {"strength": 1.5}, "from 0 to 1"),
        (NOISY, {"noise": np.ones(5)}, "24 levels"),
        (NOISY, {"noise": -1}, "never negative"),
        (NOISY, {"noise": np.arange(24)}, "above 0 for band 0"),
        (NOISY, {"noise": NOISY[:1]}, "not its mean"),
        (NOISY, {"noise": NOISY[..., :9]}, "frame has 9 bands"),
        (LABELLED, {"noise": {"wavelength": [400, 500], "noise": [1, 2]}}, "band 11"),
        (NOISY, {"noise": {"x": SIGMA[::-1], "y": SIGMA}}, "named 'noise'"),
        (NOISY, {"noise": np.c_[np.roll(NANOMETRES, 9), np.ones((24, 3))]}, "name it 'wavelength'"),
        (NOISY[:9], {"mask": "scene.hdr"}, r"the cube needs \(9, 28\)"),
    ],
)
def test_a_bad_option_names_its_cause(cube, options, message):
    with pytest.raises(ValueError, match=message):
        denoise(cube, **options)
