import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, signal
from scipy.spatial.distance import cosine
from skimage import data
from skimage.metrics import normalized_root_mse, peak_signal_noise_ratio, structural_similarity

from clearcube import metrics
from clearcube.inputs import source


def make_pair(shape=(45, 52, 5), seed=0):
    rng = np.random.default_rng(seed)
    clean = ndimage.uniform_filter(rng.random(shape) ** 4, 3)
    clean /= clean.max()
    return clean, clean + rng.uniform(0.02, 0.1, shape[2]) * rng.standard_normal(shape)


def bands(*cubes):
    return zip(*(np.moveaxis(cube, 2, 0) for cube in cubes), strict=True)


def naive_congruency(image):
    """Kovesi's phase congruency, filter by filter and in terms of phase angles."""
    rows, cols = image.shape
    v, u = np.meshgrid(np.fft.fftfreq(rows), np.fft.fftfreq(cols), indexing="ij")
    radius = np.hypot(u, v)
    radius[0, 0] = 1e-12
    energy, amplitude = 0, 0
    for angle in np.arange(4) * np.pi / 4:
        spread = np.exp(-(np.angle((v - 1j * u) * np.exp(-1j * angle)) ** 2) / (2 * (np.pi / 4.8) ** 2))
        bank = [
            spread * np.exp(-(np.log(radius * length) ** 2) / (2 * np.log(0.55) ** 2))
            for length in (6, 12, 24, 48)
        ] / (1 + (radius / 0.45) ** 30)
        responses = [np.fft.ifft2(np.fft.fft2(image) * one) for one in bank]
        turns = [np.angle(response) - np.angle(sum(responses)) for response in responses]
        agreed = sum(abs(r) * (np.cos(t) - abs(np.sin(t))) for r, t in zip(responses, turns, strict=True))
        power = np.median(abs(responses[0]) ** 2) / np.log(2) / (bank[0] ** 2).sum()
        kernels = [np.fft.ifft2(one).real * np.sqrt(image.size) for one in bank]
        tau = np.sqrt(power * sum((first * second).sum() for first in kernels for second in kernels))
        energy += np.maximum(agreed - tau * (np.sqrt(np.pi / 2) + 2 * np.sqrt(2 - np.pi / 2)) / 1.7, 0)
        amplitude += sum(map(abs, responses))
    return energy / amplitude


def naive_fsim(first, second):
    scharr = np.outer([3, 10, 3], [1, 0, -1]) / 16
    p, q = (naive_congruency(255 * image) for image in (first, second))
    g, h = (abs(signal.convolve2d(255 * image, scharr + 1j * scharr.T, "same")) for image in (first, second))
    local = (2 * p * q + 0.85) / (p**2 + q**2 + 0.85) * (2 * g * h + 160) / (g**2 + h**2 + 160)
    return np.average(local, weights=np.maximum(p, q))


def test_each_metric_agrees_with_an_independent_one():
    clean, noisy = make_pair((46, 52, 5))
    ssim = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 2}
    spectra = zip(clean.reshape(-1, 5), noisy.reshape(-1, 5), strict=True)
    relative = [normalized_root_mse(x, y, normalization="mean") for x, y in bands(clean, noisy)]
    expected = {
        "mpsnr": np.mean([peak_signal_noise_ratio(x, y, data_range=1) for x, y in bands(clean, noisy)]),
        "mssim": structural_similarity(clean, noisy, **ssim),
        "sam": np.mean([np.degrees(np.arccos(1 - cosine(x, y))) for x, y in spectra]),
        "ergas": 100 * np.sqrt(np.mean(np.square(relative))),
        "fsim": np.mean([naive_fsim(x, y) for x, y in bands(clean, noisy)]),
        "rse": normalized_root_mse(clean, noisy),
    }
    assert metrics.scores(clean, noisy) == pytest.approx(expected, rel=1e-5)
    assert {name: getattr(metrics, name)(clean, noisy) for name in expected} == metrics.scores(clean, noisy)


def test_fsim_shrinks_large_images_by_block_means():
    clean = data.camera()[:401, :385] / 255
    noisy = clean + np.random.default_rng(0).normal(0, 0.1, clean.shape)
    halved = [image[:400, :384].reshape(200, 2, 192, 2).mean(axis=(1, 3)) for image in (clean, noisy)]
    assert metrics.fsim(clean, noisy, peak=1) == pytest.approx(naive_fsim(*halved), rel=1e-5)


@pytest.mark.parametrize("gain", [1e-25, 1e-3, 65535, 1e25])
def test_units_do_not_matter(gain):
    clean, noisy = make_pair()
    scaled = metrics.scores((gain * clean).astype(np.float32), (gain * noisy).astype(np.float32))
    assert scaled == pytest.approx(metrics.scores(clean, noisy), rel=1e-4)


def test_ssim_keeps_its_precision_far_from_zero():
    clean, noisy = (cube + 1e4 for cube in make_pair())
    expected = structural_similarity(
        clean, noisy, data_range=1, gaussian_weights=True, use_sample_covariance=False, channel_axis=2
    )
    assert metrics.mssim(clean, noisy, peak=1) == pytest.approx(expected, rel=1e-4)


def test_unsigned_integers_do_not_wrap_and_grey_is_one_band():
    clean, noisy = ((255 * cube[..., 0].clip(0, 1)).astype(np.uint8) for cube in make_pair())
    expected = metrics.scores(clean[..., None] / 1, noisy[..., None] / 1)
    assert metrics.scores(clean, noisy) == pytest.approx(expected, rel=1e-5)


def test_constant_bands_are_left_out():
    clean, noisy = make_pair()
    padded = [np.insert(cube, [0, 3], [-32768, 0], axis=2) for cube in (clean, noisy)]
    assert metrics.scores(*padded) == pytest.approx(metrics.scores(clean, noisy))


def test_missing_values_are_left_out_however_they_are_marked():
    clean, noisy = make_pair()
    hole = np.zeros(clean.shape, bool)
    hole[:, 40:] = True
    clean[0, 0, 0] = 1
    found = metrics.scores(np.where(hole, np.nan, clean), noisy)
    assert metrics.scores(clean, np.where(hole, np.inf, noisy)) == pytest.approx(found)
    assert metrics.scores(np.ma.masked_array(clean + 9 * hole, hole), noisy) == pytest.approx(found)
    assert metrics.scores(clean, noisy - 9999 * hole, mask=hole[..., 0]) == pytest.approx(found)
    cropped = metrics.scores(clean[:, :40], noisy[:, :40])
    for name, value in cropped.items():
        assert found[name] == pytest.approx(value, rel=0.02 if name in ("mssim", "fsim") else 1e-9)


def test_strips_give_the_result_of_the_whole(monkeypatch):
    clean, noisy = make_pair((135, 20, 3))
    whole = metrics.scores(clean, noisy)
    monkeypatch.setattr(source, "STRIP_VALUES", 1)
    assert metrics.scores(clean, noisy) == pytest.approx(whole, rel=1e-6)


def test_labelled_and_lazy_arrays_are_read_by_their_dimensions():
    clean, noisy = make_pair()
    labelled = xarray.DataArray(clean, dims=("y", "x", "band")).transpose("band", "y", "x").chunk()
    assert metrics.scores(labelled, noisy) == metrics.scores(clean, noisy)


def test_a_black_estimate_is_a_right_angle_away():
    clean, _ = make_pair()
    assert metrics.sam(clean, 0 * clean) == pytest.approx(90)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.tuples(st.integers(1, 14), st.integers(1, 14), st.integers(1, 3)), st.booleans())
def test_a_cube_of_any_size_equals_itself(shape, flat):
    cube = np.full(shape, 3.0) if flat else make_pair(shape)[0]
    perfect = {"mpsnr": np.inf, "mssim": 1, "sam": 0, "ergas": 0, "fsim": 1, "rse": 0}
    assert metrics.scores(cube, cube) == pytest.approx(perfect, abs=1e-5)


@pytest.mark.parametrize(
    ("reference", "estimate", "options", "cause"),
    [
        (np.ones((4, 4, 2)), np.ones((4, 4, 3)), {}, "shape"),
        (np.ones(4), np.ones(4), {}, "rows, cols"),
        (np.ones((0, 4)), np.ones((0, 4)), {}, "empty"),
        (np.ones((4, 4), complex), np.ones((4, 4)), {}, "real"),
        (np.full((4, 4), np.nan), np.ones((4, 4)), {}, "missing"),
        (np.ones((4, 4)), np.full((4, 4), np.nan), {}, "nothing to score"),
        (np.ones((4, 4)), np.ones((4, 4)), {"peak": 0}, "peak"),
        (np.ones((4, 4)), np.ones((4, 4)), {"mask": np.ones(4)}, "mask"),
    ],
)
def test_bad_input_names_its_cause(reference, estimate, options, cause):
    with pytest.raises(ValueError, match=cause):
        metrics.scores(reference, estimate, **options)
