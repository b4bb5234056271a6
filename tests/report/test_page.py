"""The report in a real browser."""

import io
from base64 import b64decode

import numpy as np
import pytest
from PIL import Image
from planted_scene import planted, read, save_envi

from clearcube.report import evidence

HOSTILE = "</script><b>&lt;$scene"
SIGMA = 50
FAULTS = [(11, 20, 9), (30, 3, 21), (12, 20, 5)]
# Two detectors in falling order that overlap, with a gap in the second, as PRISMA and EnMAP have.
WAVELENGTHS = [*range(890, 800, -10), *range(1100, 1020, -10), *range(940, 870, -10)]


def integer_scene(rows, cols):
    clean, noisy = ((1000 * cube).round() for cube in planted(rows, cols, 24))
    for row, col, band in FAULTS:
        noisy[row, col, band] += 3000 + 100 * row
    return clean + 0.3, noisy.astype(np.int16)


@pytest.fixture(scope="module")
def run(tmp_path_factory, report_of):
    clean, noisy = integer_scene(40, 28)
    noisy[18:23, 12:17], noisy[..., 2] = -9999, 1
    listed = ",".join(map(str, WAVELENGTHS))
    lines = (f"wavelength = {{{listed}}}", f"wavelength units = {HOSTILE}", "data ignore value = -9999")
    report = report_of(save_envi(tmp_path_factory.mktemp("run") / "a&amp;b.hdr", noisy, *lines), clean, SIGMA)
    return report, noisy, read(report.with_name("out.npy"))


@pytest.fixture(scope="module")
def opened(visit, run):
    return visit(run[0], viewport={"width": 1280, "height": 1000})


@pytest.fixture
def page(opened):
    opened.evaluate("update({ band: 0, colour: 0, contrast: 3, row: 5, col: 5, span: 99 })")
    opened.evaluate("byId('viewer').scrollIntoView()")
    return opened


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    return page


def enter(page, **fields):
    for name, value in fields.items():
        page.fill(f"#{name}", str(value))
        page.press(f"#{name}", "Enter")
    settled(page)


def title(page, chart):
    return settled(page).text_content(f"#{chart} .gtitle")


def traces(page, chart):
    listed = settled(page).evaluate(f"byId('{chart}').data")
    return {trace["name"]: np.array([trace.get("x", trace["y"]), trace["y"]], float) for trace in listed}


def picture(page, name, layer=0):
    source = settled(page).evaluate(f"byId('{name}').data[{layer}].source")
    return np.asarray(Image.open(io.BytesIO(b64decode(source.split(",")[1]))))[..., :3].astype(float)


def ranges(page, name):
    return settled(page).evaluate(f"['yaxis', 'xaxis'].map((axis) => byId('{name}').layout[axis].range)")


def position(page, name, row, col):
    (bottom, top), (left, right) = ranges(page, name)
    box = page.locator(f"#{name} .nsewdrag").bounding_box()
    across, down = (col - left) / (right - left), (row - top) / (bottom - top)
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def assert_spectrum(page, before, after, bands=slice(None)):
    drawn = traces(page, "spectrum")
    for name, truth in {"before": before, "after": after}.items():
        np.testing.assert_array_equal(drawn[name][1][~np.isnan(drawn[name][1])], truth[bands])


def test_the_verdict_leads_and_text_from_the_file_stays_text(page):
    assert page.inner_text("h1") == "a&amp;b.hdr"
    assert "looks like noise" in page.inner_text("h1 + #verdict")
    assert title(page, "after") == f"After, 890 {HOSTILE}"
    assert HOSTILE in page.text_content("#spectrum .xtitle")


def test_a_typed_wavelength_shows_that_band_as_the_files_hold_it(page, run):
    enter(page, wavelength=851)
    assert (page.input_value("#band"), page.input_value("#wavelength")) == ("4", "850")
    before, after = (cube[..., 4].astype(float) for cube in run[1:])
    there = before != -9999
    for name, truth in {"before": before, "after": after, "removed": before - after}.items():
        shown = picture(page, name) @ ([1, 0, -1] if name == "removed" else [1, 0, 0])
        assert np.corrcoef(shown[there], truth[there])[0, 1] > 0.99
    profile = np.ma.masked_array(before, ~there).mean(axis=0)
    np.testing.assert_allclose(traces(page, "profile")["before"][1], profile, atol=0.3)
    page.mouse.move(*position(page, "removed", 7, 22))
    assert f"Row 7, column 22: before {before[7, 22]:.0f}, after {after[7, 22]:.0f}," in page.inner_text(
        "#readout"
    )


def test_a_click_gives_that_pixels_spectrum_with_its_fault_marked(page, run):
    row, col, band = FAULTS[0]
    page.mouse.click(*position(page, "before", row, col))
    page.wait_for_selector(f"#spectrum .gtitle:text-is('Row {row}, column {col}')")
    assert_spectrum(page, run[1][row, col], run[2][row, col], np.arange(24) != 2)
    marked = traces(page, "spectrum")["replaced"]
    assert marked[:, ~np.isnan(marked[1])].tolist() == [[WAVELENGTHS[band]], [run[1][row, col, band]]]


def test_the_list_leads_to_every_fault(page):
    links = page.locator("#faults button").all()
    for link, (row, col, band) in zip(links, sorted(FAULTS, reverse=True), strict=True):
        link.press("Enter")
        assert title(page, "spectrum") == f"Row {row}, column {col}"
        assert page.input_value("#band") == str(band)
        assert page.inner_text("#readout").endswith("replaced")


def test_the_list_narrows_to_the_band_in_view(page):
    page.check("#in-band")
    assert "There are none at 890" in page.inner_text("#fault-count")
    row, col, band = FAULTS[0]
    enter(page, band=band)
    listed = page.locator("#faults li").all_inner_texts()
    page.uncheck("#in-band")
    assert [line.split(":")[0] for line in listed] == [f"Row {row}, column {col}"]


def test_no_line_crosses_a_gap_or_joins_two_detectors(page):
    steps = np.diff(traces(page, "spectrum")["after"][0])
    assert set(steps[~np.isnan(steps)]) == {-10}


def test_zoom_and_pan_are_linked(page):
    def drag(name, start, end):
        page.mouse.move(*position(page, name, *start))
        page.mouse.down()
        page.mouse.move(*position(page, name, *end), steps=3)
        page.mouse.up()
        page.wait_for_timeout(100)
        return [ranges(page, other) for other in ("before", "after", "removed")]

    np.testing.assert_allclose(drag("before", (4, 7.5), (14, 14.5)), [[[14, 4], [6, 16]]] * 3, atol=0.3)
    page.click("#after [data-title=Pan]")
    np.testing.assert_allclose(drag("removed", (10, 12), (7, 10)), [[[17, 7], [8, 18]]] * 3, atol=0.4)


def test_contrast_colour_and_saving(page):
    usual = picture(page, "after")
    page.fill("#contrast", "8")
    assert picture(page, "after").std() > 1.1 * usual.std()
    page.check("#colour")
    assert np.ptp(picture(page, "after")[:15], axis=2).mean() > 20
    with page.expect_download() as saving:
        page.press("#after [data-title^=Download]", "Enter")
    saved = np.asarray(Image.open(saving.value.path()).convert("RGB"))
    assert np.mean(np.ptp(saved, axis=2) > 20) > 0.2


def test_the_keyboard_moves_zooms_and_changes_band(page):
    page.focus("#zoom-all")
    for key in ("Tab", "ArrowRight", "Shift+ArrowDown", "PageUp", "+"):
        page.keyboard.press(key)
    assert title(page, "spectrum") == "Row 15, column 6"
    assert title(page, "before").startswith("Before, 880")
    assert ranges(page, "after")[0] == [25, 5]


def test_a_pixel_without_data_says_so_and_is_not_the_first_shown(page):
    assert page.evaluate("firstPixel()")["distance"] == 3
    enter(page, row=20, col=14)
    assert "holds no data" in page.text_content("#spectrum")


def test_back_restores_the_band_with_its_label(page, tmp_path):
    enter(page, band=9)
    shown = picture(page, "after")
    page.goto("about:blank")
    page.go_back()
    assert title(page, "after").startswith("After, 1100")
    assert page.input_value("#wavelength") == "1100"
    np.testing.assert_array_equal(picture(page, "after"), shown)


def test_in_print_each_chart_fits_the_page_in_one_piece(page):
    page.emulate_media(media="print")
    figures = page.eval_on_selector_all(
        "figure",
        """(figures) => figures.map((figure) => [
            getComputedStyle(figure).breakInside,
            figure.querySelector(".gtitle") !== null,
            figure.querySelector(".main-svg").getBoundingClientRect().width <= figure.offsetWidth + 1,
        ])""",
    )
    page.emulate_media(media="screen")
    assert figures == [["avoid", True, True]] * 11


def test_a_long_line_on_a_phone_keeps_its_shape_and_its_windows(visit, report_of, tmp_path, monkeypatch):
    budgets = {"WHOLE": 0, "OVERVIEW": 20_000, "SHARP": 12_000, "WINDOW": 3_000}
    for name, values in budgets.items():
        monkeypatch.setattr(evidence, f"{name}_VALUES", values)
    clean, noisy = integer_scene(600, 28)
    noisy[401:407, 8:14] += 300
    np.save(tmp_path / "line.npy", noisy)
    report = report_of(tmp_path / "line.npy", clean, SIGMA, memory="2MB")
    phone = visit(report, viewport={"width": 360, "height": 700}, is_mobile=True, has_touch=True)
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    heights = phone.eval_on_selector_all(".xtick text", "(all) => all.map((one) => one.getBBox().height)")
    assert min(heights) >= 12
    assert "of 600 are in view. The overview holds one pixel in" in phone.inner_text("#shown")
    (bottom, top), (left, right) = ranges(phone, "after")
    box = phone.locator("#after .nsewdrag").bounding_box()
    assert box["height"] / box["width"] == pytest.approx((bottom - top) / (right - left), rel=0.02)

    after = read(tmp_path / "out.npy")
    phone.locator("#places li:has-text('Much was removed') button").first.tap()
    phone.tap("#zoom-out")
    phone.touchscreen.tap(*position(phone, "before", 403, 10))
    phone.wait_for_selector("#spectrum .gtitle:text-is('Row 403, column 10')")
    assert_spectrum(phone, noisy[403, 10], after[403, 10])
    for row, col, _ in FAULTS:
        phone.tap(f"#faults li:has-text('Row {row}, column {col}:') button")
        assert_spectrum(phone, noisy[row, col], after[row, col])


def test_a_doubt_leads_to_its_place_and_wild_or_constant_floats_are_shown(visit, report_of, tmp_path):
    clean, noisy = (cube.astype(np.float32) for cube in planted(40, 28, 24))
    clean[30:, :7, 6] += 0.25
    noisy[3, 4, 5], noisy[..., 1] = 7e8, 1.25
    np.save(tmp_path / "in.npy", noisy)
    page = visit(report_of(tmp_path / "in.npy", clean, 0.05))
    assert "does NOT look like noise" in page.inner_text("#verdict.doubted")
    page.locator("#places button").first.click()
    assert title(page, "removed") == "Removed, band 6"
    (bottom, top), (left, right) = ranges(page, "removed")
    assert (top, bottom, left) == (29.5, 39.5, -0.5) and right < 10
    enter(page, row=3, col=4, band=1)
    drawn = traces(page, "spectrum")["before"][1]
    np.testing.assert_allclose(np.delete(drawn, 1), np.delete(noisy[3, 4], 1), rtol=1e-5, atol=1e-3)
    assert "passed through unchanged. All values in view are the same" in page.inner_text("#shown")
    assert "before 1.25, after 1.25" in page.inner_text("#readout")
