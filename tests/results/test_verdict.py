import json
from dataclasses import replace

import array_api_strict
import dask.array
import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from landscape import SIGMA, landscape, rms, with_noise
from planted_scene import save_envi
from scipy import ndimage

from clearcube import denoise
from clearcube.cli import main
from clearcube.engine.contract import Finding
from clearcube.engine.threads import add
from clearcube.results.verdict import Lattice, judge

CLEAN = landscape(96, 80, 30)
NOISY = with_noise(CLEAN)
NOISE = NOISY - CLEAN
BANDS = np.arange(30)
SPOILT = (BANDS >= 10) & (BANDS < 14)


@pytest.fixture(scope="module")
def good():
    return denoise(NOISY)


def removing(result, removed):
    return replace(result, cube=CLEAN, scene=replace(result.scene, values=CLEAN + removed)).verdict


def finding(result, *findings, **labels):
    plan = replace(result.plan, model=replace(result.model, findings=findings))
    return replace(result, plans=(plan,), **labels)


def test_a_good_run_passes_and_its_gain_is_not_overstated(good):
    assert good.verdict.looks_like_noise
    assert "looks like noise" in good.facts()["verdict"]
    true_gain = 20 * np.log10(SIGMA / rms(good.cube - CLEAN))
    assert true_gain / 2 < good.verdict.snr_gain < true_gain + 1.5


def test_noise_that_was_kept_on_purpose_is_no_doubt_and_no_gain():
    striped = NOISY + np.random.default_rng(2).normal(0, 2 * SIGMA, (80, 30))
    verdict = denoise(striped, steps=["destripe"]).verdict
    assert (verdict.looks_like_noise, verdict.snr_gain) == (True, None)
    weak = denoise(NOISY, strength=0.3)
    assert weak.verdict.snr_gain == pytest.approx(20 * np.log10(SIGMA / rms(weak.cube - CLEAN)), abs=0.6)


@pytest.mark.parametrize("method", ["auto", "mgmm", "ggmm", "mog"])
def test_too_low_a_rank_is_doubted_with_any_method(method):
    noisy = with_noise(CLEAN[:40, :40], SIGMA / 4)
    assert denoise(noisy, method=method, rank=4, max_iter=8).verdict.looks_like_noise
    verdict = denoise(noisy, method=method, rank=1, max_iter=8).verdict
    assert "structure" in [doubt.kind for doubt in verdict.doubts]
    assert verdict.snr_gain is None


def test_each_doubt_names_its_bands_and_size(good):
    contrast = (CLEAN - CLEAN.mean(axis=(0, 1))) / CLEAN.std(axis=(0, 1))
    planted = {"excess": (2 * NOISE, 3), "structure": (SIGMA * contrast, 1), "shift": (SIGMA * 0.8, 0.8)}
    for kind, (extra, size) in planted.items():
        (doubt,) = removing(good, NOISE + SPOILT * extra).doubts
        assert (doubt.kind, doubt.bands) == (kind, (10, 11, 12, 13))
        assert 0.8 * size < doubt.size < 1.5 * size
        assert "in bands 10 to 13" in doubt.text


def test_a_doubt_names_its_place(good):
    removed = NOISE.copy()
    removed[48:72, :20, SPOILT] += 6 * SIGMA
    assert {(doubt.rows, doubt.cols) for doubt in removing(good, removed).doubts} == {((48, 71), (0, 19))}


def test_noise_of_other_kinds_is_not_doubted(good):
    resampled = ndimage.uniform_filter(NOISE, (3, 3, 1)) * 3
    uneven = NOISE * np.where(np.arange(80) < 20, 1.9, 0.3)[:, None]
    shared = NOISE[..., :1] * np.ones(30)
    for removed in (resampled, uneven, shared, 0.3 * NOISE, 0 * NOISE):
        assert removing(good, removed).looks_like_noise


@pytest.mark.parametrize("width", [1, 20])
def test_stripes_are_allowed_for_once_they_are_found(good, width):
    stripes = SPOILT * np.repeat(np.random.default_rng(2).normal(size=(80 // width, 1)), width, axis=0)
    stripes = 3 * SIGMA * (stripes - stripes.mean(axis=0)) / stripes.std(axis=0).max()
    assert not removing(good, NOISE + stripes).looks_like_noise
    found = Finding("stripes", (10, 11, 12, 13), 3 * SIGMA / good.plan.units.scale[SPOILT])
    assert removing(finding(good, found), NOISE + stripes).looks_like_noise


def test_thin_stripes_that_count_as_noise_are_no_structure(good):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        stripes = rng.uniform(-3, 3, (80, 30)) * (rng.random((80, 30)) < 0.4)
        assert removing(good, 0.3 * NOISE + SIGMA * (stripes - stripes.mean(axis=0))).looks_like_noise


def test_a_road_that_was_taken_for_stripes_is_doubted_and_stripes_as_strong_are_not(good):
    rng, (row, col) = np.random.default_rng(0), np.indices(CLEAN.shape[:2])
    line = col + row // 3
    road = (np.abs(line - 50) < 5)[..., None] * np.linspace(1, 2, 30)
    of_detectors, shared_by_bands = rng.normal(size=(120, 30))[line], rng.normal(size=(120, 1))[col]
    for pattern, kinds in ((road, ["stripes"]), (of_detectors, []), (shared_by_bands * np.ones(30), [])):
        stripes = 5 * SIGMA * (pattern - pattern.mean(axis=(0, 1))) / pattern.std(axis=(0, 1))
        found = Finding("stripes", tuple(BANDS), 5 * SIGMA / good.plan.units.scale)
        assert [doubt.kind for doubt in removing(finding(good, found), NOISE + stripes).doubts] == kinds


def test_a_repair_that_makes_a_spike_is_doubted_and_one_that_removes_it_is_not(good):
    hit = np.zeros(CLEAN.shape, bool)
    hit[50:70, 2:12, 7] = True
    spike, lattice = 200 * SIGMA * hit, Lattice.over(CLEAN.shape)
    assert judge(good, lattice, lattice.sample(0, NOISY + spike, CLEAN, [hit])).looks_like_noise
    (doubt,) = judge(good, lattice, lattice.sample(0, NOISY, CLEAN + spike, [hit])).doubts
    assert (doubt.kind, doubt.bands, doubt.rows, doubt.cols) == ("repair", (7,), (48, 71), (0, 19))
    assert doubt.size == pytest.approx(200, rel=0.1)


def test_a_fit_that_claims_absurd_noise_does_not_excuse_what_it_removed(good):
    plan = replace(good.plan, model=replace(good.model, noise=1000 * good.model.noise))
    assert not removing(replace(good, plans=(plan,)), 1000 * NOISE).looks_like_noise


def test_findings_give_sizes_and_wavelengths(good):
    scale = good.plan.units.scale
    found = (
        Finding("stripes", (27, 28, 29), 20 / scale[27:]),
        Finding("dead lines", (0,)),
        Finding("impulses", (1, 3, 5, 7)),
        Finding("heavy tails"),
    )
    assert finding(good, *found).findings == ("stripes", "dead lines", "impulses", "heavy tails")
    assert finding(good, *found).facts()["found"] == (
        "stripes of 20 in bands 27 to 29; dead lines in band 0; "
        "impulses in 4 of the bands 1 to 7; heavy tails"
    )
    labels = {"wavelengths": 2500 - 50.0 * BANDS, "wavelength_units": "Nanometers", "value_units": "DN"}
    assert finding(good, *found, **labels).findings_in_words[:3] == (
        "stripes of 20 DN from 1050 to 1150 nm",
        "dead lines at 2500 nm",
        "impulses in 4 bands from 2150 to 2450 nm",
    )


def test_a_finding_is_named_where_it_is_large(good):
    sizes = np.where(BANDS >= 24, BANDS - 11.0, 2.8)
    stripes = Finding("stripes", size=sizes / good.plan.units.scale)
    assert finding(good, stripes, value_units="DN").findings_in_words == (
        "stripes of up to 18 DN in bands 24 to 29, and about 2.8 DN in 24 other bands",
    )
    even = Finding("stripes", size=3 / good.plan.units.scale)
    assert finding(good, even).findings_in_words == ("stripes of 3 in all bands",)


@pytest.mark.parametrize(
    ("units", "words"),
    [("Unknown", "wavelength 1649"), (None, "wavelength 1649"), ("Microns", "1649 µm"), ("eV", "1649 eV")],
)
def test_a_wavelength_has_a_unit_only_if_the_file_knows_it(good, units, words):
    labelled = finding(good, Finding("dead lines", (0,)), wavelengths=1649.0 + BANDS, wavelength_units=units)
    assert labelled.findings_in_words == (f"dead lines at {words}",)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 400), st.integers(1, 400), st.floats(0, 1))
def test_samples_add_over_strips(rows, cols, share):
    lattice, cut = Lattice.over((rows, cols, 500)), int(share * rows)
    cube = np.arange(rows * cols, dtype=float).reshape(rows, cols, 1)
    parts = [
        lattice.sample(start, 3 * part, part, []) for start, part in ((0, cube[:cut]), (cut, cube[cut:]))
    ]
    expected = [[[2 * (row * cols + col)] for col in lattice.cols] for row in lattice.rows]
    np.testing.assert_array_equal(np.concatenate(add(*parts).removed), expected)


def test_every_kind_of_array_gets_the_same_verdict(good):
    device = array_api_strict.Device("device1")
    for cube in (dask.array.from_array(NOISY), array_api_strict.asarray(NOISY, device=device)):
        np.testing.assert_allclose(denoise(cube).verdict.removed, good.verdict.removed, atol=0.02)


def test_the_command_gives_the_verdict_in_words_and_as_json(tmp_path):
    stored = (1000 * NOISY).astype(np.int16)
    stored[:10] = stored[..., 0] = -999
    lines = ("data ignore value = -999", "wavelength units = nm", f"wavelength = {set(range(400, 430))}")
    words = ["denoise", str(save_envi(tmp_path / "in.hdr", stored, *lines)), "-o", str(tmp_path / "out.hdr")]
    record = json.loads(CliRunner().invoke(main, [*words, "--json"]).stdout)
    assert record["verdict"]["looks_like_noise"]
    assert record["verdict"]["removed"][0] is None
    assert record["verdict"]["removed"][1:] == pytest.approx([1] * 29, abs=0.2)
    printed = CliRunner().invoke(main, [*words, "--force", "--rank", "1"]).stdout
    assert "does NOT look like noise" in printed
    assert " band 0\n" in printed
