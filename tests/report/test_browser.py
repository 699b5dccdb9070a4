"""The report in real headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import numpy as np
import pytest
from made_up import QUICK, bars, dots, patients, reviews
from playwright.sync_api import sync_playwright

from unbraid import Disentangler
from unbraid.report.samples import varied_rows
from unbraid.scoring.editing import EncodedSamples, swaps

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(
    not (CHROMIUM or os.environ.get("UNBRAID_FULL_TESTS")), reason="there is no Chromium"
)
HOSTILE = ["</script><script>hit=1</script>", "<img src=x onerror='hit=1'>", "{{ 7*7 }} $x$ <!--"]
QUIET = [
    "--disable-quic",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="module")
def browser():
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=QUIET, chromium_sandbox=not as_root
        )


@contextmanager
def opened(browser, run, **options):
    """Whatever the test does, the page must ask for nothing, log nothing and fit the screen."""
    page, faults, address = browser.new_page(**options), [], (run / "report.html").as_uri()
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda r: r.url == address or r.url.startswith("data:") or faults.append(r.url)
    )
    page.goto(address)
    yield page
    assert not faults and page.evaluate("typeof hit") == "undefined"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.close()


def pixels(canvas):
    values = canvas.evaluate(
        "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"
    )
    return np.array(values[::4]) / 255


def test_picking_sliding_and_pointing(browser, tmp_path):
    x, y, style = bars()
    model = Disentangler(settings=QUICK, steps=60).fit(
        x, np.array(HOSTILE)[y], groups=np.array(HOSTILE)[style]
    )
    model.save(tmp_path)
    run = model.run_
    given = EncodedSamples.of(
        run, inputs := run.inputs(run.held_out), varied_rows(run.held_out, 20)
    )
    with opened(browser, tmp_path) as page:
        assert "The classifier is right on" in page.locator(".verdict").first.inner_text()
        page.locator("#content button").nth(2).click()
        page.locator("#style button").nth(15).click()
        expected = swaps(run, given, given).cells[2][15].flatten()
        np.testing.assert_allclose(
            pixels(page.locator("#swap .drawn canvas")), expected, atol=0.003
        )
        page.locator("details:has(#dimensions) summary").click()
        for place in ("#path", "#dimensions"):
            slider = page.locator(f"{place} .drawn").first
            before = pixels(slider.locator("canvas"))
            slider.locator("input").press("End")
            assert (pixels(slider.locator("canvas")) != before).any()
        page.locator("#maps svg").first.locator("circle").nth(5).hover(force=True)
        assert f"class: {run.held_out.labels.spelled()[5]}" in page.locator("#tip").inner_text()
        np.testing.assert_allclose(
            pixels(page.locator("#tip canvas")), inputs.take(np.array([5])).flatten(), atol=0.003
        )
        page.get_by_text("Colour by style").click()
        assert page.locator("#legend span").all_inner_texts() == sorted(HOSTILE)


@pytest.mark.parametrize("kind", ["table", "text"])
def test_hostile_samples_stay_text_on_a_dark_phone(browser, tmp_path, tiny_bart, kind, cli):
    texts, y, _ = reviews(40)
    table = patients(40).rename(columns={"marker": HOSTILE[0]}).assign(blood=[HOSTILE[1], "A"] * 20)
    x = table if kind == "table" else [f"{HOSTILE[0]} {text}" for text in texts]
    Disentangler(settings=QUICK, backbone=tiny_bart if kind == "text" else None).fit(x, y).save(
        tmp_path / "run"
    )
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark", "has_touch": True}
    with opened(browser, tmp_path / "run", **phone) as page:
        page.locator("#content button").nth(1).tap()
        assert HOSTILE[0] in page.locator("#swap").inner_text()
        page.locator("#maps svg").first.tap()
        assert HOSTILE[0] in page.locator("#tip").inner_text()
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 29)"
    cli("report", tmp_path / "run", "--no-samples")
    written = (tmp_path / "run" / "report.html").read_text()
    assert "onerror" not in written and "<script>hit=1" not in written
    assert ("hit=1" in written) == (kind == "table")  # a column's name is no sample
    with opened(browser, tmp_path / "run") as page:
        page.locator("#maps svg").first.hover()
        assert (
            page.locator(".sample").count() == 0 and "class:" in page.locator("#tip").inner_text()
        )


def test_a_code_that_is_not_split(browser, tmp_path):
    x, factors = dots()
    Disentangler(settings=QUICK).fit(x, factors=factors).save(tmp_path)
    with opened(browser, tmp_path) as page:
        page.locator("#originals button").nth(3).click()
        assert (
            page.locator("#copy canvas").count() == 2 and page.locator("#dimensions input").count()
        )


def test_large_noisy_pictures_stay_under_ten_megabytes(tmp_path):
    x = np.random.default_rng(0).integers(256, size=(700, 66, 66, 3), dtype=np.uint8)
    settings = QUICK | {"data.side": 66, "data.held_out": 0.9}
    Disentangler(settings=settings).fit(x, np.arange(700) % 2).save(tmp_path)
    assert 10**6 < (tmp_path / "report.html").stat().st_size < 10**7
