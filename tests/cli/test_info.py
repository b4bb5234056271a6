import json

import numpy as np
import pytest
from click.testing import CliRunner
from planted_scene import SIGMA, planted, save_envi

from clearcube.cli import main


@pytest.fixture
def scene(tmp_path):
    cube = planted()[1].astype(np.float32)
    cube[..., 3] = 7
    listed = ",".join(str(400 + 10 * band) for band in range(24))
    lines = (f"wavelength = {{{listed}}}", "wavelength units = nm\x1b[2J", "data ignore value = nan")
    return str(save_envi(tmp_path / "scene.hdr", cube, *lines))


def test_json_is_strict_and_holds_the_noise(scene):
    text = CliRunner().invoke(main, ["info", scene, "--json"]).stdout
    record = json.loads(text, parse_constant=pytest.fail)
    assert (record["shape"], record["nodata"], record["unchanged_bands"]) == ([40, 28, 24], "nan", [3])
    assert record["wavelengths"][1] == 410
    np.testing.assert_allclose(np.delete(record["noise"], 3), SIGMA, rtol=0.25)


def test_text_names_the_facts_and_sends_no_control_codes(scene):
    text = CliRunner().invoke(main, ["info", scene], color=True).stdout
    assert "40 rows, 28 columns, 24 bands, float32" in text and "400 to 630 nm" in text
    assert "in the median band" in text and "\x1b" not in text


def test_an_unknown_unit_is_not_printed_as_one(tmp_path):
    lines = (f"wavelength = {set(range(400, 424))}", "wavelength units = Unknown")
    scene = save_envi(tmp_path / "scene.hdr", planted()[1].astype(np.float32), *lines)
    assert "400 to 423 (no unit given)" in CliRunner().invoke(main, ["info", str(scene)]).stdout
