"""Grey and colour pictures, and stacks of few bands."""

import string

import array_api_strict
import numpy as np
import pytest
from click.testing import CliRunner
from landscape import SIGMA, decibels_lost, landscape, rms, with_noise
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data, restoration

from clearcube import denoise, fit
from clearcube.cli import main
from clearcube.methods.auto.pictures import pyramid

COLOUR = data.astronaut()[60:188, 150:278] / 255
GREY = data.camera()[100:228, 200:328] / 255
both = pytest.mark.parametrize("clean", [COLOUR, GREY], ids=["colour", "grey"])


def stored(values, dtype=np.uint8):
    return np.rint(np.clip(values, 0, 1) * np.iinfo(dtype).max).astype(dtype)


def grain(shape, seed=0):
    """Noise of unit variance as a camera leaves it: coarse, and coarser still in colour."""
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=shape[:2]), 0.7)[..., None]
    noise = noise + 1.5 * ndimage.gaussian_filter(rng.normal(size=shape), (1.5, 1.5, 0))
    return noise / noise.std()


def kinds(result):
    return " ".join(finding.kind for finding in result.model.findings)


@both
def test_a_photo_comes_out_better_than_from_non_local_means_told_the_noise(clean):
    noisy = with_noise(clean, 0.08)
    result = denoise(noisy)
    axis = 2 if clean.ndim == 3 else None
    rival = restoration.denoise_nl_means(noisy, 5, 6, h=0.05, sigma=0.08, channel_axis=axis)
    assert result.noise == pytest.approx(0.08, rel=0.08)
    assert decibels_lost(result.cube, rival, clean) < -0.5
    assert 0.85 < np.mean(np.abs(result.cube - clean) < 1.645 * result.uncertainty) < 0.97


def test_coarse_noise_that_grows_with_brightness_is_measured_and_removed():
    clean = ndimage.zoom(COLOUR, (2, 2, 1))
    noise = grain(clean.shape) * (0.01 + 0.05 * clean.mean(axis=2, keepdims=True))
    result = denoise(clean + noise)
    assert result.noise == pytest.approx(rms(noise), rel=0.3)
    assert rms(result.cube - clean) < 0.65 * rms(noise)
    assert "brightness" in kinds(result)
    assert "neighbouring" in kinds(result)


def test_a_band_that_is_black_in_one_half_is_denoised_in_the_other():
    clean = np.full((128, 128, 3), 0.5)
    clean[:, :64] = 0.6, 0.5, -0.1
    noisy = stored(clean + 0.04 * grain(clean.shape)) / 255
    error = (denoise(noisy, nodata=-1).cube - clean)[:, 72:]
    assert rms(error[..., 2]) < 0.3 * 0.04


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_picture_file_needs_no_options(suffix, tmp_path):
    source, target = tmp_path / f"noisy.{suffix}", tmp_path / "clean.png"
    Image.fromarray(stored(with_noise(COLOUR, 0.08))).save(source)
    assert CliRunner().invoke(main, ["denoise", str(source), "-o", str(target)]).exit_code == 0
    noisy, result = (np.asarray(Image.open(path)) / 255 for path in (source, target))
    assert decibels_lost(result, noisy, COLOUR) < -2.5


def test_16_bits_gain_as_much_as_8():
    noisy = with_noise(GREY, 0.05)
    deep, shallow = denoise(stored(noisy, np.uint16)).cube / 65535, denoise(stored(noisy)).cube / 255
    assert abs(decibels_lost(deep, shallow, GREY)) < 0.2
    assert decibels_lost(deep, noisy, GREY) < -4


@both
@pytest.mark.parametrize(
    ("extreme", "allowed"), [(True, 1.5), (False, 3)], ids=["salt and pepper", "any value"]
)
def test_impulses_in_a_photo_cost_little(clean, extreme, allowed):
    rng = np.random.default_rng(2)
    noisy, hit, values = with_noise(clean, 0.05), rng.random(clean.shape) < 0.05, rng.random(clean.shape)
    result = denoise(np.where(hit, values.round() if extreme else values, noisy))
    assert decibels_lost(result.cube, denoise(noisy).cube, clean) < allowed
    assert result.replaced[hit & (np.abs(values - clean) > 0.4)].mean() > 0.9


@pytest.mark.parametrize(
    ("clean", "allowed"),
    [(COLOUR, 2.5), (GREY, 1.5), (data.grass()[:128, :128] / 255, 4)],
    ids=["colour", "grey", "grass"],
)
def test_a_clean_photo_barely_changes(clean, allowed):
    result = denoise(clean)
    assert rms(result.cube - clean) < allowed / 255
    assert result.replaced.mean() < 1e-4


def test_text_rules_and_stars_are_no_faults():
    page = Image.new("L", (128, 96), 230)
    for top in range(0, 96, 16):
        ImageDraw.Draw(page).text((4, top + 2), "i.e. 1,234.56; j: 0.1", fill=20)
    text, sky = np.array(page) / 255, np.full((96, 128), 0.1)
    text[::16] = text[:, ::25] = 0.1
    sky[tuple(np.random.default_rng(0).integers(0, 96, (2, 80)))] = np.linspace(0.3, 0.9, 80)
    assert np.abs(denoise(text).cube - text).max() < 0.5 / 255
    for clean in (text, sky):
        result, marks = denoise(with_noise(clean)), clean != np.median(clean)
        assert rms((result.cube - clean)[marks]) < 0.1 * rms(clean[marks] - np.median(clean))
        assert rms(result.cube - clean) < 0.75 * SIGMA


def test_a_page_full_of_small_print_is_not_taken_for_noise():
    page, rng = Image.new("L", (160, 120), 230), np.random.default_rng(0)
    for top in range(0, 120, 10):
        line = "".join(rng.choice(list(string.ascii_letters + "    "), 50))
        ImageDraw.Draw(page).text((0, top), line, fill=20, font=ImageFont.load_default(9))
    clean = np.asarray(page) / 255
    assert rms(denoise(with_noise(clean)).cube - clean) < SIGMA


def test_a_grey_photo_saved_as_colour_is_denoised_like_the_grey_one():
    noisy = with_noise(GREY, 0.08)
    result = denoise(np.dstack([noisy] * 3))
    assert decibels_lost(result.cube[..., 1], denoise(noisy).cube, GREY) < 0.5


def test_blown_highlights_and_a_black_frame_stay():
    picture = stored(with_noise(COLOUR, 0.03)).clip(1)
    picture[50:60, 50:60], picture[:, :6] = 255, 0
    result = denoise(picture)
    assert result.saturated[50:60, 50:60].all()
    assert (result.cube[50:60, 50:60] >= 255).all()
    assert (result.cube[:, :6] == 0).all()


@pytest.mark.parametrize("bands", [2, 4, 6, 8, 12, 20])
@pytest.mark.parametrize("materials", [3, 20], ids=["low rank", "full rank"])
def test_few_bands_need_no_low_rank(bands, materials):
    clean = landscape(bands=bands, materials=materials)
    if materials > 3:
        clean = np.dstack([landscape(bands=1, seed=seed) for seed in range(bands)])
    levels = SIGMA * np.linspace(0.7, 1.4, bands)
    noisy = with_noise(clean, levels)
    result = denoise(noisy)
    # Fine texture that no other band shares is partly taken for noise.
    assert result.noise == pytest.approx(levels, rel=0.3 if materials == 3 else 0.75)
    assert rms(result.cube - clean) < (0.75 if materials == 3 else 0.9) * rms(noisy - clean)


@pytest.mark.parametrize("bands", [4, 8, 16])
def test_stripes_in_few_bands_are_removed(bands):
    rng = np.random.default_rng(3)
    clean = landscape(96, 80, bands, materials=2)
    stripes = (rng.random((80, bands)) < 0.1) * rng.normal(0, 4 * SIGMA, (80, bands))
    assert rms(denoise(with_noise(clean) + stripes).cube - clean) < 0.6 * SIGMA


@pytest.mark.parametrize("lines", ["columns", "rows"])
@pytest.mark.parametrize(("apart", "size"), [(1, 0.04), (9, 0.12)], ids=["every line", "lone lines"])
def test_stripes_in_a_grey_picture_are_removed(lines, apart, size):
    rng, noisy = np.random.default_rng(4), with_noise(GREY)
    stripes = rng.normal(0, size, (1, 128)) * (np.arange(128) % apart == 0)
    result, plain = denoise(noisy + (stripes if lines == "columns" else stripes.T)), denoise(noisy)
    assert f"stripes along {lines}" in kinds(result)
    assert "stripes" not in kinds(plain)
    assert rms(result.cube - plain.cube) < 0.5 * rms(stripes)


@pytest.fixture(scope="module")
def spoilt():
    """A tall picture with every kind of noise, as its parts, and its model."""
    rng, clean = np.random.default_rng(5), data.astronaut()[:400, 130:330] / 255
    noise, stripes = 0.03 * grain(clean.shape), rng.normal(0, 0.04, clean.shape[1:])
    hit = rng.random(clean.shape) < 0.01
    noisy = np.where(hit, clean + rng.choice([-1, 1], clean.shape), clean + noise + stripes).astype(
        np.float32
    )
    return clean, noisy, hit, fit(noisy)


def test_strips_leave_no_seams_and_a_saved_model_is_the_same(spoilt, tmp_path):
    clean, noisy, _, model = spoilt
    model.save(tmp_path / "model.npz")
    whole, strips = denoise(noisy, model=model), denoise(noisy, model=tmp_path / "model.npz", memory="6MB")
    assert rms(whole.cube - clean) < 0.03
    by_row = np.sqrt(np.mean((strips.cube - whole.cube) ** 2, axis=(1, 2)))
    # The strips' survey of the stripes differs a little, but alike in all rows.
    assert 0 < by_row.max() < 2 * np.median(by_row) < 0.02


@both
def test_groups_of_like_patches_improve_on_the_classes(clean, monkeypatch):
    noisy = with_noise(clean, 0.08)
    grouped = denoise(noisy).cube
    monkeypatch.setattr(pyramid, "correction", lambda pilot, *_: 0 * pilot)
    assert decibels_lost(grouped, denoise(noisy).cube, clean) < -0.1


def test_groups_are_the_same_in_strips_and_in_any_array_library():
    noisy = with_noise(data.astronaut()[:403, 200:270] / 255, 0.08).astype(np.float32)
    model = fit(noisy)
    whole = denoise(noisy, model=model).cube
    strips = denoise(noisy, model=model, memory="3MB").cube
    assert np.sqrt(np.mean((strips - whole) ** 2, axis=(1, 2))).max() < 5e-4
    assert rms(np.from_dlpack(denoise(array_api_strict.asarray(noisy), model=model).cube) - whole) < 5e-4


def test_scattered_gaps_are_not_taken_for_noise():
    clean = landscape(40, 70, 6, materials=2)
    noisy, missing = with_noise(clean, 0.001), np.random.default_rng(6).random(clean.shape) < 0.1
    result = denoise(noisy, mask=missing)
    assert 0.0007 < rms(result.noise) < 0.0013
    assert rms((result.cube - clean)[~missing]) < 0.001


def test_each_step_does_its_own_part(spoilt):
    clean, noisy, hit, model = spoilt
    repaired, destriped = (denoise(noisy, model=model, steps=[step]) for step in ("repair", "destripe"))
    np.testing.assert_array_equal(repaired.cube[~repaired.replaced], noisy[~repaired.replaced])
    assert rms((repaired.cube - clean)[hit]) < 0.1
    assert rms((destriped.cube - clean)[hit]) > 0.5
    offsets = np.ma.masked_array(noisy - destriped.cube, repaired.replaced)
    assert offsets.std(axis=0).max() < 1e-5
    assert rms(offsets.mean(axis=0)) == pytest.approx(0.04, rel=0.25)


def test_strength_keep_rank_and_known_noise_are_heeded():
    noisy, red = with_noise(COLOUR, 0.05), np.array([1.0, 0.2, 0])
    model = fit(noisy)
    full, half, kept = (
        denoise(noisy, model=model, **option) for option in ({}, {"strength": 0.5}, {"keep": red})
    )
    np.testing.assert_allclose(half.cube, (noisy + full.cube) / 2, atol=1e-5)
    assert rms(half.uncertainty) == pytest.approx(rms(half.cube - COLOUR), rel=0.2)

    matched = np.linalg.solve(np.cov(noisy.reshape(-1, 3).T), red)
    assert rms((kept.cube - noisy) @ matched) < 0.05 * rms((full.cube - noisy) @ matched)
    assert rms(kept.uncertainty) == pytest.approx(rms(kept.cube - COLOUR), rel=0.2)

    pixels = denoise(noisy, rank=1).cube.reshape(-1, 3)
    assert np.linalg.matrix_rank(pixels - pixels.mean(axis=0), tol=1e-2) == 1

    told = denoise(noisy, noise=0.01)
    assert told.noise == pytest.approx(0.01)
    assert rms(told.cube - noisy) < 0.01


def test_any_array_library_gives_the_same_picture(spoilt):
    _, noisy, _, model = spoilt
    found = denoise(array_api_strict.asarray(noisy[:40]), model=model, keep=[1, 0, 0]).cube
    assert rms(np.from_dlpack(found) - denoise(noisy[:40], model=model, keep=[1, 0, 0]).cube) < 1e-4


def test_a_dead_line_is_repaired_where_noise_reaches_below_it_and_a_drawn_line_stays():
    clean = np.dstack([landscape(bands=1, seed=seed) for seed in range(4)])
    clean[:12] = 0
    noisy = with_noise(clean)
    noisy[:, 20, 1], noisy[:, 33, 3], noisy[:, 45] = 0, 0, 0.5
    result = denoise(noisy)
    assert result.replaced[:, [20, 33], [1, 3]].all()
    assert rms((result.cube - clean)[:, [20, 33], [1, 3]]) < 0.3 * rms(clean[:, [20, 33], [1, 3]])
    assert not result.replaced[:, 45].any()
