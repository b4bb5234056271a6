import os
import shutil
from dataclasses import dataclass

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from clearcube import denoise_file, methods
from clearcube.engine.contract import Method, Restored
from clearcube.methods.unchanged import Unchanged

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@dataclass(frozen=True, kw_only=True)
class Oracle(Unchanged):
    """Gives back a known scene, so that the page is tested apart from any method."""

    clean: np.ndarray

    def apply(self, strip, wanted):
        clean = self.clean[strip.start : strip.start + len(strip.values)]
        return Restored(clean, np.abs(strip.values - clean) > 8 * self.noise)


@pytest.fixture(scope="session")
def report_of():
    """Writes the report of a run that turns a file into `clean`, and that found noise of `sigma`."""

    def write(path, clean, sigma, **options):
        def fit(_, request):
            units = request.units
            known = ((clean[..., units.bands] - units.offset) / units.scale).astype(np.float32)
            return Oracle(clean=known, noise=sigma / units.scale, rank=3, iterations=1, converged=True)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(methods, "by_name", lambda _: Method(fit, halo=2))
            denoise_file(path, path.with_name("out.npy"), report=path.with_name("report.html"), **options)
        return path.with_name("report.html")

    return write


@pytest.fixture(scope="module")
def visit():
    """Opens a page offline, and fails on any error, message or request of its."""
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the report's tests need Chromium")
    troubles = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)

        def opened(report, **options):
            page = browser.new_page(offline=True, **options)
            page.set_default_timeout(20_000)
            for event in ("pageerror", "console", "dialog", "requestfailed"):
                page.on(event, lambda trouble: troubles.append(trouble))
            page.goto(report.as_uri())
            page.wait_for_selector("body[aria-busy=false]")
            return page

        yield opened
    assert troubles == []
