"""What was real is still there."""

import array_api_strict
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from landscape import SIGMA, decibels_lost, landscape, rms, spectra, with_noise
from scipy import ndimage

from clearcube import denoise
from clearcube.engine.arrays import to_host
from clearcube.methods.auto.faults import FaultMixture
from clearcube.methods.auto.fields import solid_flags

CLEAN = landscape(bands=80)
NOISY = with_noise(CLEAN)
ROWS, COLS, BANDS = CLEAN.shape


@pytest.fixture(scope="module")
def plain():
    return denoise(NOISY)


def share_kept(signal, estimate):
    return ((estimate - CLEAN) * signal).sum() / (signal**2).sum()


@pytest.mark.parametrize(
    ("height", "breadth", "width", "strength"),
    [
        (1, 1, 3, 12),
        (1, 1, 3, 100),
        (2, 2, 5, 10),
        (2, 2, 5, 15),
        (3, 3, 3, 15),
        (1, 4, 8, 18),
        (5, 5, 12, 25),
    ],
)
def test_small_absorptions_keep_their_depth(height, breadth, width, strength):
    targets = np.zeros_like(CLEAN)
    for index in range(8):
        row, col, band = 2 + 7 * index, 3 + 6 * (3 * index % 8), 2 + 9 * index
        depth = strength * SIGMA / np.sqrt(height * breadth * width)
        targets[row : row + height, col : col + breadth, band : band + width] = -depth
    assert share_kept(targets, denoise(NOISY + targets).cube) > 0.85


@pytest.mark.parametrize("jagged", [False, True])
def test_one_pixel_of_another_material_survives(jagged):
    rng = np.random.default_rng(2)
    target = np.zeros_like(CLEAN)
    target[20, 30] = (rng.random(BANDS) if jagged else spectra(BANDS, 1, rng)[0]) - CLEAN[20, 30]
    result = denoise(NOISY + target)
    assert rms((result.cube - CLEAN - target)[20, 30]) < 1.2 * SIGMA
    assert not result.replaced[20, 30].any()


def test_a_fire_a_thousand_times_the_noise_stays_whole():
    noisy = NOISY.copy()
    noisy[20, 30, 60:] += np.linspace(0, 2000 * SIGMA, BANDS - 60)
    result = denoise(noisy)
    assert np.abs(result.cube - noisy)[20, 30].max() < 4 * SIGMA
    assert not result.replaced[20, 30].any()


@pytest.mark.parametrize("width", [1, 2])
def test_anything_narrower_than_three_bands_is_an_impulse(width):
    noisy = NOISY.copy()
    noisy[10, 10, 40 : 40 + width] += 20 * SIGMA
    result = denoise(noisy)
    assert result.replaced[10, 10, 40 : 40 + width].all()
    assert np.abs(result.cube - CLEAN)[10, 10].max() < 1.5 * SIGMA


@pytest.mark.parametrize(
    "where", [np.s_[9, 9, :], np.s_[9, 9, 60:], np.s_[9:12, 9:12, 70], np.s_[5:30, 5:30, 20:]]
)
def test_a_saturated_highlight_is_flagged_and_never_darker(where):
    stored = np.rint(NOISY * 2000).astype(np.uint16)
    stored[where] = 4095
    result = denoise(stored)
    np.testing.assert_array_equal(result.saturated, stored == 4095)
    assert (result.cube[where] >= 4095).all()
    assert not result.replaced[where].any()
    assert rms((result.cube / 2000 - CLEAN)[35:]) < 0.35 * SIGMA


def test_a_matched_filter_finds_a_kept_plume_as_well_as_before():
    gas = np.sin(1.7 * np.arange(BANDS)) ** 2 * (np.arange(BANDS) > 55)
    gas *= SIGMA / np.linalg.norm(gas)
    plume = np.zeros((ROWS, COLS), dtype=bool)
    plume[30:36, 20:28] = True
    noisy = NOISY - 1.5 * plume[..., None] * gas
    background = np.cov(noisy.reshape(-1, BANDS).T)

    def contrast(cube, covariance):
        score = -cube @ np.linalg.solve(covariance, gas)
        return (score[plume].mean() - score[~plume].mean()) / score[~plume].std()

    kept = denoise(noisy, keep=gas).cube
    refitted = np.cov(kept.reshape(-1, BANDS).T) + 1e-3 * SIGMA**2 * np.eye(BANDS)
    assert contrast(kept, background) > 0.99 * contrast(noisy, background)
    assert contrast(kept, refitted) > 0.95 * contrast(noisy, background)
    assert share_kept(-1.5 * plume[..., None] * gas, kept + CLEAN - NOISY) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("sigma", [0, 1e-6, 1e-4])
def test_a_nearly_clean_cube_changes_by_no_more_than_its_noise(sigma):
    noisy = with_noise(CLEAN, sigma)
    assert rms(denoise(noisy).cube - noisy) < 1.02 * sigma + 1e-6


@pytest.mark.parametrize("side", [3, 16])
def test_a_field_that_differs_in_one_band_is_no_fault(side):
    field = np.zeros_like(CLEAN)
    field[:side, :side, 30] = 15 * SIGMA
    result = denoise(NOISY + field)
    assert share_kept(field, result.cube) > 0.95
    assert not result.replaced[field > 0].any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("side", "size"), [(6, 6), (10, -6), (16, 6), (24, 40), (32, 5)])
def test_such_a_field_stays_near_the_limit_of_faults_and_where_it_is_large(side, size, seed):
    field = np.zeros_like(CLEAN)
    field[8 : 8 + side, :side, 25 + 10 * seed] = size * SIGMA
    assert share_kept(field, denoise(with_noise(CLEAN, seed=seed) + field).cube) > 0.85


@pytest.mark.parametrize(("bands", "side", "size"), [(16, 4, 15), (16, 8, 15), (16, 4, 40), (30, 8, 5)])
def test_such_a_field_stays_among_few_bands(bands, side, size):
    clean = landscape(bands=bands)
    field = np.zeros_like(clean)
    field[20 : 20 + side, 30 : 30 + side, bands // 2] = size * SIGMA
    found = denoise(with_noise(clean) + field).cube - clean
    assert np.vdot(found, field) > 0.85 * np.vdot(field, field)


@pytest.mark.parametrize("xp", [np, array_api_strict])
@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(1, 8), st.integers(1, 8), st.integers(0, 99))
def test_solid_flags_agree_with_a_morphological_opening(xp, rows, cols, seed):
    rng = np.random.default_rng(seed)
    high = rng.random((rows, cols, 4)) < [0.5, 0.8, 0.9, 1]
    places = np.unique(rng.integers(rows * cols, size=20))
    flags = high.reshape(-1, 4)[places] & (rng.random((places.size, 4)) < 0.7)
    mixture = FaultMixture(np.ones(4), np.zeros(4), np.zeros(4))
    found = to_host(solid_flags(xp.asarray(flags), places, xp.asarray(high), mixture))
    opened = ndimage.binary_opening(high, np.ones((3, 3, 1)))
    np.testing.assert_array_equal(found, flags & opened.reshape(-1, 4)[places])


def test_a_signal_that_only_one_band_has_stays():
    own = np.zeros_like(CLEAN)
    own[..., 30] = 4 * SIGMA * np.sin(np.arange(ROWS) / 5)[:, None] * np.cos(np.arange(COLS) / 4)
    assert share_kept(own, denoise(NOISY + own).cube) > 0.9


@pytest.mark.parametrize("where", [np.s_[:, 20], np.s_[:, 20:23], np.s_[:, 30:], np.s_[11]])
@pytest.mark.parametrize("striped", [False, True])
def test_roads_and_edges_along_a_line_stay(where, striped):
    rng = np.random.default_rng(3)
    road = np.zeros_like(CLEAN)
    road[where] = spectra(BANDS, 1, rng)[0] - CLEAN[where]
    stripes = striped * (rng.random((COLS, BANDS)) < 0.1) * rng.normal(0, 3 * SIGMA, (COLS, BANDS))
    result = denoise(NOISY + road + stripes)
    # A road's own stripes may stay, since its neighbours say nothing of them.
    assert rms((result.cube - CLEAN - road)[where]) < (1.5 if striped else 0.6) * SIGMA


def test_dark_water_cut_off_at_zero_is_no_fault():
    clean = CLEAN.copy()
    for water in (np.s_[:20, :30], np.s_[40:43, :], np.s_[20:, 10:12]):
        clean[water] = np.linspace(0.1, -0.2, BANDS)
    noisy = np.maximum(with_noise(clean), 0)
    result = denoise(noisy)
    assert result.replaced.mean() < 1e-3
    assert np.abs(result.cube - noisy).max() < 6 * SIGMA


@pytest.mark.parametrize("sigma", [0.2, 0.6, 2])
def test_eight_bit_levels_are_no_fault(sigma):
    clean = CLEAN * 255
    clean[:30] = np.linspace(12, 3, BANDS)
    stored = np.rint(with_noise(clean, sigma)).clip(0, 255).astype(np.uint8)
    result = denoise(stored)
    assert result.replaced.mean() < 1e-3
    assert rms(result.cube - clean) < 0.8 * rms(stored - clean)


def test_the_commonest_level_of_a_uniform_field_is_not_stuck():
    clean = CLEAN * 4000
    clean[:20, :20] = 4000 * spectra(BANDS, 1, np.random.default_rng(2))[0]
    stored = np.rint(with_noise(clean, 0.4))
    result = denoise(stored)
    assert not result.replaced[:20, :20].any()
    assert np.abs(result.cube - clean)[:20, :20].max() < 2


def test_a_flat_background_stays_flat():
    noisy = NOISY.copy()
    noisy[:40] = 0.3
    result = denoise(noisy)
    np.testing.assert_allclose(result.cube[:40], 0.3, atol=1e-6)
    assert not result.replaced[:40].any()
    assert result.noise == pytest.approx(SIGMA, rel=0.1)


@pytest.mark.parametrize("margin", [np.s_[:, :1], np.s_[:, :6], np.s_[:, 20:24]])
@pytest.mark.parametrize("bands", [3, BANDS])
def test_a_constant_frame_or_bar_is_not_a_dead_line(margin, bands):
    noisy = NOISY[..., :bands].copy()
    noisy[margin] = 0.35
    assert "dead lines" not in denoise(noisy).findings


def test_a_band_that_is_nearly_all_missing_passes_through():
    noisy = NOISY.copy()
    noisy[1:, :, 5] = np.nan
    result = denoise(noisy)
    assert result.unchanged_bands == (5,)
    np.testing.assert_array_equal(result.cube[..., 5], noisy[..., 5])


def test_band_means_stay(plain):
    assert np.abs((plain.cube - NOISY).mean(axis=(0, 1))).max() < 0.01 * SIGMA


@settings(derandomize=True, deadline=None, max_examples=4)
@given(st.integers(0, 2**32 - 1), st.floats(-12, 12))
def test_units_gains_and_offsets_do_not_matter(plain, seed, exponent):
    rng = np.random.default_rng(seed)
    gain = 10**exponent * rng.uniform(0.01, 100, BANDS)
    offset = gain * rng.uniform(-1000, 1000, BANDS)
    result = denoise(NOISY * gain + offset)
    assert rms((result.cube - offset) / gain - plain.cube) < 0.02 * SIGMA
    assert result.noise / gain == pytest.approx(plain.noise, rel=1e-3)


@pytest.mark.parametrize("bands", [3, BANDS])
def test_transposing_does_not_matter(bands):
    clean, pairs = CLEAN[..., :bands], []
    for rng in map(np.random.default_rng, range(4, 12)):
        noisy = NOISY[..., :bands] + rng.normal(0, 2 * SIGMA, (COLS, bands))
        noisy[:, 9, 1] = 0
        pairs.append((denoise(noisy), denoise(noisy.swapaxes(0, 1).copy())))
    upright, turned = ({kind for kind in each.findings if "noise" not in kind} for each in pairs[0])
    assert "offset stripes along columns" in upright
    assert {kind.replace("rows", "columns") for kind in turned} == upright
    upright, turned = np.stack([(first.cube, second.cube.swapaxes(0, 1)) for first, second in pairs], axis=1)
    assert abs(decibels_lost(turned, upright, clean)) < 0.2
    assert rms(turned - upright) < 0.4 * rms(upright - clean)


def test_the_same_input_gives_the_same_output(plain):
    np.testing.assert_array_equal(denoise(NOISY).cube, plain.cube)


@pytest.mark.parametrize(("fill", "nodata"), [(np.nan, None), (-9999, -9999), (0, None)])
def test_a_ragged_border_of_no_data_never_spreads(fill, nodata, plain):
    border = np.arange(COLS) < np.random.default_rng(4).integers(3, 20, (ROWS, 1))
    noisy = np.where(border[..., None], fill, NOISY)
    noisy[..., 7] = -32768
    result = denoise(noisy, nodata=nodata) if fill else denoise(noisy, bad_bands=[7])
    np.testing.assert_array_equal(result.cube[border], noisy[border])
    np.testing.assert_array_equal(result.cube[..., 7], noisy[..., 7])
    rim = ~border & np.roll(border, 2, axis=1)
    for part, most in ((rim, 2), (~border, 1)):
        assert decibels_lost(result.cube[part, 8:], plain.cube[part, 8:], CLEAN[part, 8:]) < most


def test_what_lies_under_a_mask_does_not_matter():
    mask = np.random.default_rng(5).random(CLEAN.shape) < 0.2
    first, second = (denoise(np.where(mask, hidden, NOISY), mask=mask).cube for hidden in (0.5, 1e30))
    np.testing.assert_array_equal(first[~mask], second[~mask])
    assert rms((first - CLEAN)[~mask]) < 0.3 * SIGMA


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.tuples(st.integers(1, 30), st.integers(1, 30), st.sampled_from([1, 2, 3, 4, 6, 9, 21, 50, 300])),
    st.sampled_from([0, 0.3, 0.95]),
    st.sampled_from([None, 0.05, 0.5]),
)
def test_any_small_cube_gets_a_sane_result(shape, missing, step):
    noisy = with_noise(landscape(*shape))
    noisy = noisy if step is None else np.rint(noisy / step) * step + 1
    mask = np.random.default_rng(6).random(shape) < missing
    mask.flat[0] = False
    change = denoise(noisy, mask=mask).cube - noisy
    assert np.isfinite(change).all()
    assert rms(change[~mask]) <= 3 * max(SIGMA, (step or 0) / 3)


@pytest.mark.parametrize("bands", [3, 40])
@pytest.mark.parametrize("memory", [None, 1 << 22])
def test_any_array_namespace_gives_the_same_result(bands, memory):
    rng = np.random.default_rng(7)
    clean = landscape(480 // bands + 60, 120 // bands + 60, bands)
    noisy = with_noise(clean) + (rng.random(clean.shape[1:]) < 0.1) * rng.normal(0, 0.1, clean.shape[1:])
    noisy[rng.random(clean.shape) < 0.02] = 2
    noisy[:20, 5, ::3] += 0.1
    noisy[5:9, 5:9], noisy[:, 30, 1], noisy[40:44, 40:44], noisy[0, :4] = 2, 0, 0.3, np.nan
    elsewhere = array_api_strict.Device("device1")
    result = denoise(array_api_strict.asarray(noisy, device=elsewhere), memory=memory, keep=np.ones(bands))
    expected = denoise(noisy, memory=memory, keep=np.ones(bands)).cube
    assert result.cube.device == elsewhere
    assert abs(decibels_lost(to_host(result.cube)[1:], expected[1:], clean[1:])) < 0.05


def test_a_shore_that_is_cut_off_at_zero_is_not_stuck():
    clean = CLEAN.copy()
    clean[np.abs(np.subtract(*np.indices((ROWS, COLS)) * [[[1]], [[2]]])) < 3] = np.linspace(-0.3, 0.1, BANDS)
    result = denoise(np.maximum(with_noise(clean), 0))
    assert "stuck values" not in result.findings


def test_land_beside_much_water_is_no_fault():
    """Gaps make the first subspace poor, and its errors on the land would confirm themselves as faults."""
    rng, clean = np.random.default_rng(764), landscape(40, 70, 24, seed=764)
    clean[:30] = 0.05 * np.exp(-np.linspace(0, 4, 24))
    noisy = clean + 0.001 * rng.normal(size=clean.shape) * np.sqrt(np.abs(clean) / clean.mean())
    missing = rng.random(clean.shape) < 0.1
    result = denoise(noisy, mask=missing)
    assert result.replaced.mean() < 1e-3
    assert rms((result.cube - clean)[~missing]) < rms(noisy - clean)


def test_bands_that_are_missing_in_a_patch_make_no_stripes():
    noisy = with_noise(CLEAN, 0.002)
    noisy[10:40, :25, 20:26] = np.nan
    assert denoise(noisy).findings == ()


def test_crossing_roads_in_a_quiet_scene_are_no_stripes():
    rng, clean = np.random.default_rng(5), landscape(bands=24)
    row, col = np.indices((ROWS, COLS))
    for road in (col == 20, row == 33, row == col):
        clean[road] = spectra(24, 1, rng)
    result = denoise(with_noise(clean, 0.001))
    assert np.abs(result.cube - clean).max() < 0.006


def test_an_oblique_road_is_no_stripe():
    rng, clean = np.random.default_rng(6), landscape(90, 90, BANDS, materials=20)
    line = np.rint(np.subtract(*np.indices((90, 90)) * [[[1]], [[0.4]]])).astype(int)
    for place, material in zip((20, 22, 23, 26), spectra(BANDS, 4, rng), strict=True):
        clean[line == place] = material + rng.normal(0, 0.003, BANDS)
    result = denoise(with_noise(clean, 0.001))
    assert "oblique stripes" not in result.findings


def test_there_is_no_cap_on_the_rank():
    rng = np.random.default_rng(7)
    clean = rng.random((70, 150))[np.kron(np.arange(70).reshape(7, 10), np.ones((6, 6), int))]
    result = denoise(with_noise(clean, 0.002))
    assert result.rank >= 69
    assert rms(result.cube - clean) < 0.002


def test_the_covariance_of_the_result_can_be_inverted(plain):
    variances = np.linalg.eigvalsh(np.cov(plain.cube.reshape(-1, BANDS).T))
    assert variances.min() > (0.005 * SIGMA) ** 2


def test_a_feature_of_four_bands_is_no_impulse_among_many():
    noisy = NOISY + 0.5 * (np.random.default_rng(8).random(CLEAN.shape) < 0.003)
    noisy[10, 10] = NOISY[10, 10]
    noisy[10, 10, 40:44] -= 15 * SIGMA
    result = denoise(noisy)
    assert not result.replaced[10, 10].any()
    assert np.abs(result.cube - noisy)[10, 10, 40:44].max() < SIGMA


def test_a_pixel_with_no_bands_to_spare_keeps_its_values():
    noisy = NOISY.copy()
    noisy[10, 10, np.arange(BANDS) % 10 != 5] = np.nan
    noisy[10, 10, 35] += 30 * SIGMA
    assert not denoise(noisy).replaced[10, 10].any()


def test_offset_stripes_over_water_put_no_gains_on_a_bright_island():
    rng, clean = np.random.default_rng(10), 0.02 * CLEAN
    clean[20:26, 10:50] = 3 * landscape(6, 40, BANDS, materials=12, seed=3)
    stripes = (rng.random((COLS, BANDS)) < 0.1) * rng.normal(0, 0.002, (COLS, BANDS))
    result = denoise(with_noise(clean, 0.001) + stripes)
    assert np.abs(result.cube - clean)[20:26, 10:50].max() < 0.008


def test_a_hot_value_is_replaced_even_in_a_pixel_of_another_material():
    noisy = NOISY.copy()
    noisy[20, 30] = np.random.default_rng(2).random(BANDS)
    noisy[20, 30, 17] = 500
    result = denoise(noisy)
    assert np.flatnonzero(result.replaced[20, 30]).tolist() == [17]


def test_a_target_does_not_spoil_the_dead_column_beside_it():
    dead = NOISY * (np.arange(COLS) != 20)[:, None]
    target = np.zeros_like(dead)
    target[30:33, 21:23, 40:46] = -3 * SIGMA
    moved = denoise(dead + target).cube - denoise(dead).cube
    assert rms(moved[28:36, 20, 40:46]) < 0.5 * SIGMA


def test_a_band_without_stripes_gets_none_from_the_others():
    errors = []
    for seed in range(4):
        rng, clean = np.random.default_rng(seed), landscape(materials=8)
        band = np.arange(clean.shape[2])
        # The others can hardly predict this band.
        own = 0.12 * ndimage.gaussian_filter(rng.normal(size=(*clean.shape[:2], 1)), (1.5, 1.5, 0))
        clean += own * np.exp(-2.0 * band)
        stripes = rng.normal(0, SIGMA / 5, clean.shape[1:]) * (band > 0)
        result = denoise(with_noise(clean, SIGMA / 40, seed) + stripes)
        errors.append((result.cube - clean)[..., 0].mean(axis=0))
    assert rms(errors) < SIGMA / 4
