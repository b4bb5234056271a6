"""Each kind of noise is found and removed, at little cost against Gaussian noise alone."""

import numpy as np
import pytest
from landscape import SIGMA, decibels_lost, landscape, rms, with_noise
from scipy import ndimage, signal

from clearcube import denoise
from clearcube.methods.auto import constants

CLEAN = landscape()
NOISY = with_noise(CLEAN)
ROWS, COLS, BANDS = CLEAN.shape


@pytest.fixture(scope="module")
def plain():
    return denoise(NOISY)


def test_gaussian_noise_is_measured_and_nothing_else_is_found(plain):
    assert plain.rank == 4
    assert plain.converged
    assert plain.findings == ()
    assert plain.noise == pytest.approx(SIGMA, rel=0.06)
    assert plain.replaced.mean() < 1e-4
    assert not plain.saturated.any()


def test_the_spatial_prior_beats_a_projection_on_the_true_subspace(plain):
    directions = np.linalg.svd(CLEAN.reshape(-1, BANDS), full_matrices=False)[2][:4]
    assert decibels_lost(plain.cube, NOISY @ directions.T @ directions, CLEAN) < -1


def test_each_band_gets_its_own_level():
    levels = np.random.default_rng(2).uniform(0.005, 0.08, BANDS)
    assert denoise(with_noise(CLEAN, levels)).noise == pytest.approx(levels, rel=0.15)


def offsets(rng, lines, share=0.15, size=5 * SIGMA):
    return (rng.random((lines, BANDS)) < share) * rng.uniform(-size, size, (lines, BANDS))


def partial(rng):
    first, row = rng.integers(0, ROWS // 2, (COLS, BANDS)), np.arange(ROWS)[:, None, None]
    return NOISY + offsets(rng, COLS) * ((row >= first) & (row < first + ROWS // 2))


STRIPES = {
    "columns": (lambda rng: NOISY + offsets(rng, COLS), "offset stripes along columns"),
    "rows": (lambda rng: NOISY + offsets(rng, ROWS)[:, None], "offset stripes along rows"),
    "huge": (lambda rng: NOISY + offsets(rng, COLS, 0.05, 50 * SIGMA), "offset stripes along columns"),
    "wide": (lambda rng: NOISY + offsets(rng, COLS // 2).repeat(2, axis=0), "offset stripes along columns"),
    "few detectors": (
        lambda rng: NOISY + offsets(rng, COLS, 1) * (np.arange(COLS) % 13 == 5)[:, None],
        "offset stripes along columns",
    ),
    "all detectors": (
        lambda rng: NOISY + rng.normal(0, SIGMA / 2, (COLS, BANDS)),
        "offset stripes along columns",
    ),
    "gain": (lambda rng: NOISY * (1 + offsets(rng, COLS, size=0.3)), "gain stripes along columns"),
    "partial": (partial, "partial stripes along columns"),
}


@pytest.mark.parametrize("kind", STRIPES)
def test_stripes_cost_little(kind, plain):
    damage, finding = STRIPES[kind]
    result = denoise(damage(np.random.default_rng(3)))
    # Three wide stripes of one sign, side by side, pass for scene.
    assert decibels_lost(result.cube, plain.cube, CLEAN) < (3 if kind == "wide" else 2)
    assert finding in result.findings


def test_stripes_are_removed_from_a_scene_of_jagged_spectra():
    rng = np.random.default_rng(3)
    clean = rng.random((ROWS, COLS, 4)) @ rng.random((4, BANDS))
    noisy = with_noise(clean)
    errors = [
        np.std(denoise(cube).cube - clean, axis=(0, 2))
        for cube in (noisy, noisy + offsets(rng, COLS, 0.2, 20 * SIGMA))
    ]
    # A column with stripes in nearly half of its bands can defeat the robust fit.
    assert np.quantile(errors[1] / errors[0], 0.95) < 1.15


FAULTS = {
    "dead columns": lambda rng: (rng.random((COLS, BANDS)) < 0.05, 0.0),
    "a column dead in all bands": lambda rng: ((np.arange(COLS) == 20)[:, None], 0.0),
    "stuck rows": lambda rng: (rng.random((ROWS, 1, BANDS)) < 0.05, 0.4),
    "salt and pepper": lambda rng: (rng.random(CLEAN.shape) < 0.1, rng.integers(0, 2, CLEAN.shape)),
    "wild": lambda rng: (rng.random(CLEAN.shape) < 0.002, rng.uniform(1e3, 1e20, CLEAN.shape)),
    "any value": lambda rng: (rng.random(CLEAN.shape) < 0.05, rng.uniform(1, 2, CLEAN.shape)),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_faults_are_replaced_and_flagged(kind, plain):
    hit, value = FAULTS[kind](np.random.default_rng(4))
    hit = np.broadcast_to(hit, CLEAN.shape)
    result = denoise(np.where(hit, value, NOISY))
    assert decibels_lost(result.cube, plain.cube, CLEAN) < (4.5 if "all bands" in kind else 1.5)
    assert result.replaced[hit].mean() > 0.99
    assert result.replaced[~hit].mean() < 0.003


def test_bands_that_are_mostly_impulses_are_rebuilt(plain):
    rng = np.random.default_rng(5)
    hit = (rng.random(CLEAN.shape) < 0.65) & (np.arange(BANDS) % 2 == 0)
    result = denoise(np.where(hit, rng.integers(0, 2, CLEAN.shape), NOISY))
    assert decibels_lost(result.cube, plain.cube, CLEAN) < 2.5


def test_heavy_tails_cost_under_two_decibels(plain):
    result = denoise(CLEAN + SIGMA * np.random.default_rng(6).standard_t(4, CLEAN.shape))
    assert decibels_lost(result.cube, plain.cube, CLEAN) < 2


@pytest.mark.parametrize("kernel", [[1, 0.4], [1, 2, 1], [1, 1, 1, 1], 0.6 ** np.arange(10)], ids=str)
def test_noise_shared_by_bands_does_not_pass_for_scene(kernel):
    white = np.random.default_rng(7).normal(size=(ROWS, COLS, BANDS + len(kernel) - 1))
    noise = SIGMA * signal.convolve(white, [[kernel / np.linalg.norm(kernel)]], "valid")
    result = denoise(CLEAN + noise)
    assert "noise shared by neighbouring bands" in result.findings
    assert result.rank <= 6
    assert result.noise == pytest.approx(SIGMA, rel=0.15)
    assert rms(result.cube - CLEAN) < 0.4 * SIGMA


@pytest.fixture(scope="module")
def resampled():
    """A cube whose noise was blurred along the bands, the levels of that noise, and the result."""
    rng = np.random.default_rng(11)
    white, levels = rng.normal(size=(ROWS, COLS, BANDS + 2)), SIGMA * rng.uniform(0.7, 2, BANDS)
    noisy = CLEAN + levels * signal.convolve(white, [[np.array([1, 2, 1]) / 6**0.5]], "valid")
    return noisy, levels, denoise(noisy).cube


def test_noise_that_a_filter_with_negative_lobes_has_spread_is_no_scene():
    kernel = signal.savgol_coeffs(5, 2)
    white = np.random.default_rng(11).normal(size=(ROWS, COLS, BANDS + 4))
    result = denoise(CLEAN + SIGMA * signal.convolve(white, [[kernel / np.linalg.norm(kernel)]], "valid"))
    assert result.rank == 4
    assert np.median(result.noise) == pytest.approx(SIGMA, rel=0.06)


def impulses(share, levels):
    rng = np.random.default_rng(12)
    struck = rng.random(CLEAN.shape) < share
    return struck * levels * rng.choice([-1, 1], CLEAN.shape) * rng.uniform(5, 25, CLEAN.shape)


@pytest.mark.parametrize("share", [0.005, 0.03])
def test_impulses_are_repaired_alone_where_bands_share_their_noise(share, resampled):
    noisy, levels, plain = resampled
    result, struck = denoise(noisy + impulses(share, levels)), impulses(share, levels) != 0
    assert result.replaced[struck].mean() > 0.97
    assert result.replaced[~struck].sum() < 0.1 * struck.sum()
    assert decibels_lost(result.cube, plain, CLEAN) < 1.5


def test_stripes_are_told_from_scene_where_bands_share_their_noise(resampled):
    noisy, levels, plain = resampled
    stripes = np.random.default_rng(13).normal(0, levels, (COLS, BANDS))
    result = denoise(noisy + stripes)
    # Their part in the scene's four directions, about a quarter, cannot be told from it.
    assert rms((result.cube - plain).mean(axis=0)) < 0.35 * rms(stripes)
    assert decibels_lost(denoise(noisy + stripes + impulses(0.03, levels)).cube, result.cube, CLEAN) < 2


@pytest.mark.parametrize("loud", [np.s_[:, :20], np.s_[:, 3::9]], ids=["panel", "detectors"])
def test_impulses_are_repaired_where_the_noise_is_loud(loud):
    noisy = NOISY.copy()
    noisy[loud] += 2 * (NOISY - CLEAN)[loud]
    faults = 3 * impulses(0.005, SIGMA)
    result = denoise(noisy + faults)
    assert result.replaced[loud][faults[loud] != 0].mean() > 0.95
    assert decibels_lost(result.cube, denoise(noisy).cube, CLEAN) < 0.5


ROW, COL = np.indices((ROWS, COLS))


@pytest.mark.parametrize("fault", ["stripes", "dead lines"])
@pytest.mark.parametrize(
    "hidden", [ROW < 0.6 * ROWS, np.hypot(ROW - 5, COL - 20) < 36], ids=["border", "cloud"]
)
def test_lines_with_one_end_hidden_are_mended(hidden, fault):
    rng = np.random.default_rng(14)
    struck = rng.random((COLS, BANDS)) < (0.1 if fault == "stripes" else 0.01)
    noisy = np.where(
        struck, NOISY + rng.normal(0, 4 * SIGMA, struck.shape) if fault == "stripes" else 0, NOISY
    )
    found, expected = (denoise(cube, mask=hidden).cube[~hidden] for cube in (noisy, NOISY))
    assert decibels_lost(found, expected, CLEAN[~hidden]) < 1


def test_hot_values_are_repaired_where_one_detector_has_no_data():
    clean = landscape(materials=10)
    missing = (COL < 15)[..., None] & (np.arange(BANDS) >= BANDS // 2)
    hot = (np.random.default_rng(15).random(clean.shape) < 0.003) & ~missing
    result = denoise(with_noise(clean, SIGMA / 10) + 20 * hot, mask=missing)
    assert result.replaced[hot].all()
    assert np.abs(result.cube - clean)[hot].max() < SIGMA


def test_noise_that_grows_with_the_signal_is_found():
    clean = CLEAN * np.linspace(0.1, 2, ROWS)[:, None, None]
    noisy = np.random.default_rng(8).poisson(500 * clean) / 500
    result = denoise(noisy)
    assert "noise that grows with the signal" in result.findings
    assert result.noise == pytest.approx((noisy - clean).std(axis=(0, 1)), rel=0.15)
    for part in (np.s_[:10], np.s_[-10:]):
        assert rms((result.cube - clean)[part]) < 0.3 * rms((noisy - clean)[part])


def test_oblique_stripes_shared_by_the_last_bands_are_removed():
    rng = np.random.default_rng(9)
    line = np.floor(np.add.outer(np.arange(ROWS), 0.4 * np.arange(COLS))).astype(int)
    profile = rng.normal(0, 0.15, (line.max() + 1, 1))
    noisy = NOISY + rng.normal(0, SIGMA / 2, (len(profile), BANDS))[line]
    noisy[..., -6:] += (profile * rng.uniform(0.3, 1.5, (len(profile), 6)))[line]
    result = denoise(noisy)
    assert "oblique stripes" in result.findings
    assert rms((result.cube - CLEAN)[..., -6:]) < 0.25 * rms((noisy - CLEAN)[..., -6:])


def test_bands_of_nearly_pure_noise_are_named_and_harm_no_others(plain):
    levels = np.where(np.arange(BANDS) % 20 == 3, 1.0, SIGMA)
    result = denoise(with_noise(CLEAN, levels))
    assert result.rebuilt_bands == (3, 23, 43)
    good = levels < 1
    assert decibels_lost(result.cube[..., good], plain.cube[..., good], CLEAN[..., good]) < 0.5


def test_a_fixed_rank_is_the_rank_of_the_result():
    cube = denoise(NOISY, rank=2).cube.reshape(-1, BANDS)
    sizes = np.linalg.svd(cube - cube.mean(axis=0), compute_uv=False)
    assert sizes[2] < 0.02 * sizes[1]
    with pytest.raises(ValueError, match="at most the number of usable bands, 60"):
        denoise(NOISY, rank=61)


def test_stripes_are_removed_after_resampling_onto_a_map(monkeypatch):
    clean = landscape(100, 100, 40)
    striped = with_noise(clean) + np.random.default_rng(3).normal(0, SIGMA, clean.shape[1:])
    clean, striped = (
        ndimage.rotate(cube, 20, reshape=False, order=1)[15:-15, 15:-15] for cube in (clean, striped)
    )
    result = denoise(striped)
    assert "oblique stripes" in result.findings
    monkeypatch.setattr(constants, "RIDGE_SIGMAS", np.inf)
    assert decibels_lost(result.cube, denoise(striped).cube, clean) < -3


def test_gains_that_all_bands_share_are_removed_from_a_long_scene():
    clean = np.vstack(
        [landscape(60, 60, 24, seed=0)[:, np.roll(np.arange(60), 7 * part)] for part in range(8)]
    )
    rng = np.random.default_rng(4)
    gains = 1 + rng.normal(0, 0.03, (60, 1)) + rng.normal(0, 0.02, (60, 24))
    result = denoise(with_noise(clean * gains, 0.005))
    left = np.sum(result.cube * clean, axis=(0, 2)) / np.sum(clean**2, axis=(0, 2))
    assert np.std(np.diff(left)) < 0.2 * np.std(np.diff(gains.mean(axis=1)))


def test_a_quiet_part_is_filtered_by_its_own_noise():
    levels = np.where(np.arange(COLS) < COLS // 2, 0.1, 2)[:, None] * SIGMA
    result = denoise(with_noise(CLEAN, levels))
    assert rms((result.cube - CLEAN)[:, : COLS // 2 - 2]) < 0.4 * 0.1 * SIGMA


def test_noise_shared_by_pixels_does_not_pass_for_scene():
    noise = ndimage.gaussian_filter(np.random.default_rng(5).normal(size=CLEAN.shape), (0.8, 0.8, 0))
    result = denoise(CLEAN + SIGMA * noise / noise.std())
    assert "noise shared by neighbouring pixels" in result.findings
    assert result.rank == 4


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 6])
def test_faults_that_several_bands_share_do_not_pass_for_scene(seed, plain):
    rng, noisy = np.random.default_rng(seed), NOISY.copy()
    hit = (rng.random((ROWS, COLS, 1)) < 0.25) & (rng.random((ROWS, COLS, 10)) < 0.6)
    noisy[..., ::6] -= 0.3 * hit
    assert decibels_lost(denoise(noisy).cube, plain.cube, CLEAN) < 1.5


def test_a_fit_that_was_cut_short_has_not_converged():
    noisy = STRIPES["columns"][0](np.random.default_rng(3))
    assert not denoise(noisy, max_iter=1).converged
    assert denoise(noisy).converged


@pytest.mark.parametrize("options", [{}, {"strength": 0.5}, {"steps": ("repair",)}], ids=str)
def test_intervals_cover_the_truth(options):
    result = denoise(NOISY, **options)
    assert np.mean(np.abs(result.cube - CLEAN) < 1.645 * result.uncertainty) == pytest.approx(0.9, abs=0.06)


def test_stripes_that_drift_about_zero_are_removed(plain):
    rng = np.random.default_rng(7)
    drift = np.sin(np.arange(ROWS)[:, None, None] / 12 + rng.uniform(0, 7, (COLS, BANDS)))
    result = denoise(NOISY + offsets(rng, COLS) * drift)
    assert "partial stripes along columns" in result.findings
    assert decibels_lost(result.cube, plain.cube, CLEAN) < 4


def test_broad_oblique_stripes_of_a_smooth_spectrum_are_removed():
    rng, clean = np.random.default_rng(10), landscape(100, 100, BANDS)
    line = np.floor(np.add.outer(np.arange(100), 0.4 * np.arange(100))).astype(int)
    levels = rng.normal(0, 0.1, (line.max() // 3 + 1, 3))[line // 3]
    shapes = np.clip((np.arange(BANDS) - np.array([[40], [47], [53]])) / 4, 0, 1)
    noisy = with_noise(clean) + levels @ shapes + rng.normal(0, SIGMA / 2, (line.max() + 1, BANDS))[line]
    assert rms((denoise(noisy).cube - clean)[..., 45:]) < 0.35 * rms((noisy - clean)[..., 45:])


def test_many_impulses_of_very_different_sizes_are_all_repaired():
    rng, quiet = np.random.default_rng(14), with_noise(CLEAN, SIGMA / 40)
    struck = rng.random(CLEAN.shape) < 0.25 * (np.arange(BANDS) % 2)
    sizes = rng.choice([-1, 1], CLEAN.shape) * 10 ** rng.uniform(-2.3, 0, CLEAN.shape)
    result = denoise(quiet + struck * sizes)
    assert result.replaced[struck].mean() > 0.99
    assert rms(result.cube - CLEAN) < SIGMA / 40


@pytest.mark.parametrize("seed", range(3))
def test_bands_that_are_full_of_impulses_make_no_component_in_a_quiet_scene(seed):
    rng, clean = np.random.default_rng(seed), landscape(materials=10)
    quiet = with_noise(clean, SIGMA / 40)
    struck = rng.random(clean.shape) < 0.16 * (rng.random(BANDS) < 0.15)
    result = denoise(np.where(struck, rng.random(clean.shape), quiet))
    assert np.abs(result.cube - clean).max() < SIGMA
    assert decibels_lost(result.cube, denoise(quiet).cube, clean) < 1


def test_a_few_hot_values_do_not_hide_that_bands_share_their_noise():
    rng = np.random.default_rng(3)
    noisy = CLEAN + 0.003 * ndimage.gaussian_filter1d(rng.normal(size=CLEAN.shape), 0.8, axis=2)
    result = denoise(noisy + 0.8 * (rng.random(CLEAN.shape) < 5e-4))
    assert decibels_lost(result.cube, denoise(noisy).cube, CLEAN) < 0.5


def test_a_spike_is_repaired_in_a_very_bright_pixel():
    clean = CLEAN.copy()
    clean[20, 30] *= 5
    noisy = with_noise(clean, SIGMA / 10)
    noisy[20, 30, 17] += 1
    result = denoise(noisy)
    assert np.flatnonzero(result.replaced[20, 30]).tolist() == [17]
    assert result.cube[20, 30] == pytest.approx(clean[20, 30], abs=SIGMA)


@pytest.mark.parametrize(("bands", "materials"), [(14, 8), (18, 10)])
def test_hot_values_are_repaired_where_the_scene_fills_most_of_few_bands(bands, materials):
    rng = np.random.default_rng(0)
    shares = ndimage.gaussian_filter(rng.random((80, 80, materials)), (2, 2, 0))
    clean = shares @ rng.random((materials, bands))
    hot = rng.random(clean.shape) < 0.002
    noisy = with_noise(clean, 0.004) + hot * rng.uniform(0.1, 0.4, clean.shape)
    assert rms((denoise(noisy).cube - clean)[hot]) < 0.3 * rms((noisy - clean)[hot])
