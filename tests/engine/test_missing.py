import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from landscape import landscape, rms, with_noise
from planted_scene import use_idle_method
from scipy import ndimage

from clearcube import denoise, metrics, simulate
from clearcube.engine.measure import measure_units
from clearcube.engine.missing import MissingRule

CLEAN = landscape(64, 56, 30)
NOISY = with_noise(CLEAN).astype(np.float32)
COUNTS = np.rint(NOISY * 1000).clip(0)
ROW, COL, BAND = np.indices(CLEAN.shape)
HOLES = {
    "border": ROW < 5,
    "most": abs(ROW - COL) > 4,
    "scattered": np.random.default_rng(0).random(CLEAN.shape) < 0.001,
    "patch": (abs(ROW - 30) < 9) & (abs(COL - 20) < 9) & (abs(BAND - 12) < 3),
}


def units_of(cube):
    return measure_units(cube, None, nodata=None)


def test_float32s_lowest_value_is_found_from_its_decimal():
    values = np.array([[[np.finfo(np.float32).min, 1]]], dtype=np.float32)
    assert MissingRule(-3.4028235e38).find(values).tolist() == [[[True, False]]]


def test_in_a_picture_only_black_that_reaches_the_edge_is_missing():
    picture = np.ones((30, 30, 3))
    picture[:, :2] = picture[4, :9] = picture[15:20, 15:20] = picture[-1, 20] = 0
    expected = np.zeros((30, 30), dtype=bool)
    expected[:, :2] = expected[4, :9] = True
    np.testing.assert_array_equal(MissingRule(zero_border=True).find(picture)[..., 0], expected)


def test_in_a_cube_a_thin_line_of_zeros_is_a_fault_and_no_border():
    cube = np.ones((30, 30, 5))
    cube[:, 0] = cube[:, 9:11] = cube[:, 20:23] = cube[5, 5] = 0
    expected = cube == 0
    expected[:, 9:11] = False
    np.testing.assert_array_equal(MissingRule(zero_border=True).find(cube), expected)


@pytest.mark.parametrize("hole", HOLES)
@pytest.mark.parametrize(
    ("cube", "level"),
    [
        *((NOISY, level) for level in (-9999, -3.4028235e38, -1, -777.25, 9999, 9.96921e36)),
        (COUNTS.astype(np.int16) * 20, -9999),
        (COUNTS.astype(np.int16), -32768),
        (NOISY.astype(np.float64), -1.7e308),
    ],
)
def test_undeclared_fill_is_missing_just_as_if_it_were_declared(cube, level, hole):
    holed = np.where(HOLES[hole], cube.dtype.type(level), cube)
    found, declared = units_of(holed), measure_units(holed, None, nodata=level)
    assert found.missing.fill == (cube.dtype.type(level),)
    np.testing.assert_array_equal(found.standardise(holed, None).missing, HOLES[hole])
    np.testing.assert_array_equal(found.scale, declared.scale)


@pytest.mark.parametrize(("hole", "is_fill"), [("border", True), ("patch", True), ("scattered", False)])
def test_the_top_of_the_range_is_fill_in_areas_and_a_hot_value_elsewhere(hole, is_fill):
    units = units_of(np.where(HOLES[hole], 65535, COUNTS).astype(np.uint16))
    assert units.missing.fill == (65535,) * is_fill
    np.testing.assert_allclose(units.scale, units_of(COUNTS).scale, rtol=0.25)


def test_common_values_are_no_fill():
    rng = np.random.default_rng(0)
    impulses = rng.random(CLEAN.shape) < 0.1
    glare = ndimage.gaussian_filter((HOLES["patch"][..., 12] * 30_000.0), 1.5)[..., None]
    for cube in (
        np.where(impulses, rng.choice([NOISY.min(), NOISY.max()], CLEAN.shape), NOISY),
        np.maximum(NOISY - 0.4, -0.05),
        np.minimum(COUNTS + glare, 4095).astype(np.uint16),
        np.where(HOLES["most"], 255, COUNTS / 20).astype(np.uint8)[..., :3],
    ):
        assert units_of(cube).missing.fill == ()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 999), st.floats(0.2, 300), st.floats(-3, 30), st.sampled_from([1, 3, 30]))
def test_the_tails_of_rounded_noise_are_neither_fill_nor_flags(seed, sigma, level, bands):
    rng = np.random.default_rng(seed)
    sigmas = sigma * np.geomspace(1, 4, bands)
    units = units_of(np.rint(sigmas * (level + rng.laplace(size=(40, 40, bands)))).astype(np.int32))
    assert (units.missing.fill, units.labels) == ((), ())


def test_fill_that_the_sample_missed_is_found_and_named(monkeypatch):
    use_idle_method(monkeypatch)
    cube = np.tile(NOISY, (8, 1, 1))
    cube[-1, :4, 3] = -5000
    result = denoise(cube, memory="1MB")
    assert result.facts()["undeclared fill"] == "-5000"
    np.testing.assert_array_equal(result.cube, cube)


@pytest.mark.parametrize("method", ["auto", "mgmm", "ggmm"])
def test_fill_and_flags_come_back_and_harm_nothing(method):
    cube = np.dstack([np.where(HOLES["border"], -9999, NOISY), ROW[..., 0] > COL[..., 0]])
    result = denoise(cube, method=method, max_iter=5)
    np.testing.assert_array_equal(result.cube[:5], cube[:5])
    np.testing.assert_array_equal(result.cube[..., 30], cube[..., 30])
    assert rms(result.cube[5:, :, :30] - CLEAN[5:]) < 0.012
    assert (result.fill, result.label_bands, result.facts()["flags or classes"]) == (
        (-9999,),
        (30,),
        "band 30",
    )


@pytest.mark.parametrize("cube", [NOISY, COUNTS.astype(np.uint16)])
def test_bands_of_flags_and_classes_are_found(cube):
    rng = np.random.default_rng(0)
    rare = np.zeros(CLEAN.shape[:2])
    rare[7, 9] = 1
    layers = [ROW[..., 0] // 9, rare, rng.integers(0, 6, rare.shape), 4 * (rng.random(rare.shape) < 0.3)]
    assert units_of(np.dstack([cube, *layers]).astype(cube.dtype)).labels == (30, 31, 32, 33)


@pytest.mark.parametrize("hits", [5, 30])
def test_a_blank_band_with_cosmic_rays_passes_through_and_is_no_flag(hits):
    cube = COUNTS.copy()
    cube[..., 9] = 0
    cube[:hits, 3, 9] = np.random.default_rng(0).integers(5000, 60_000, hits)
    units = units_of(cube)
    assert (9 in units.bands, units.labels) == (False, ())


def test_dark_bands_and_sparse_counts_are_no_flags():
    rng = np.random.default_rng(0)
    dark = COUNTS.copy()
    dark[..., 10:13] = np.rint(rng.normal(2, 0.8, dark[..., 10:13].shape)).clip(0)
    edge = rng.poisson(CLEAN * np.geomspace(3000, 0.05, 30))
    for cube in (dark, dark.astype(np.float32) / 1e4, edge, rng.poisson(CLEAN * 0.1)):
        assert units_of(cube).bands.size == 30


@pytest.mark.parametrize("bands", [1, 30])
def test_pixels_of_zeros_are_a_border_beside_a_scene_and_measurements_among_sparse_counts(bands):
    sparse = np.random.default_rng(0).poisson(CLEAN * 0.1)[..., :bands]
    assert units_of(sparse).standardise(sparse, None).missing is None
    framed = np.where(HOLES["border"], 0, COUNTS + 1)[..., :bands]
    np.testing.assert_array_equal(units_of(framed).standardise(framed, None).missing, framed == 0)


def test_the_metrics_and_the_simulator_leave_undeclared_fill_out_too():
    holed = np.where(HOLES["border"], -9999, CLEAN)
    assert metrics.mpsnr(holed, NOISY) == pytest.approx(metrics.mpsnr(CLEAN[5:], NOISY[5:]))
    np.testing.assert_array_equal(simulate.add_noise(holed, "iid")[:5], holed[:5])


@pytest.mark.parametrize("unit", [1e-25, 1e4, 1e19, 1e21, 1e30])
def test_no_unit_makes_fill_of_a_scene(unit):
    assert units_of((NOISY - 0.3) * np.float32(unit)).missing.fill == ()
