"""The page, in a real browser."""

import asyncio
import shutil
import webbrowser
from collections import Counter
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from scipy import stats

from pact_grid.page import content
from tests.support.campaigns import colours, learns_from_examples
from tests.support.commands import workspace
from tests.support.grids import number, run
from tests.support.model_server import question

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
MARKUP = "</script><img src=x onerror=alert(1)><!-- $data"
LABELS = ("red", "green", "blue")


@pytest.fixture(scope="module")
def new_page():
    """Opens pages in one browser. Playwright's event loop counts as running only meanwhile: a run has its own."""

    @contextmanager
    def opened(**options):
        asyncio._set_running_loop(loop)
        try:
            with browser.new_page(**options) as page:
                yield page
        finally:
            asyncio._set_running_loop(None)

    with sync_playwright() as playwright:
        browser, loop = playwright.chromium.launch(executable_path=CHROMIUM), asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield opened
        asyncio._set_running_loop(loop)


@pytest.fixture
def browse(tmp_path, command, new_page):
    """Makes `pact report`'s page, and gives a context in which it is open. It must load nothing and log nothing."""

    @contextmanager
    def opened(**options):
        assert command("report", "-o", "page.html").code == 0
        with new_page(**options) as page:
            page.set_default_timeout(30_000)
            heard, address = [], (tmp_path / "page.html").as_uri()
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda what: heard.append(str(what)))
            page.on("request", lambda request: request.url == address or heard.append(request.url))
            page.goto(address)
            assert heard == []
            yield page
            assert heard == []

    return opened


@pytest.fixture
def labelling(tmp_path, serve):
    """`small` takes the first 24 cases for red."""

    def answer(request):
        return "red" if request["model"] == "small" and number(request) < 24 else LABELS[number(request) % 3]

    url = serve(answer).url
    prices = {"big": 1000, "mid": 100, "small": 10}
    models = {name: {"endpoint": url, "cost": {"input": price, "output": price}} for name, price in prices.items()}
    cases = [{"input": f"case {n}", "expected": LABELS[n % 3]} for n in range(60)]
    return run(workspace(tmp_path, models, cases, {"volume": 1000}))


def test_it_recommends_filters_and_opens_a_failing_case_by_keyboard(labelling, browse):
    with browse() as page:
        expect(page.locator("#recommendations")).to_contain_text("Ship base on mid: it scores 100.0% on main")
        today = labelling.cells[0].cost_per_trial_usd
        expect(page.locator("#costs")).to_contain_text(f"${today * 1000:,.2f}")
        page.get_by_label("Requests a month of bot").fill("3000")
        expect(page.locator("#costs")).to_contain_text(f"${today * 3000:,.2f}")
        expect(page.locator("#plots figure")).to_have_count(2)
        expect(page.locator("#plots figure").first).to_contain_text("Pareto front: base on small (73.3%")
        rows = page.locator("#matrix tbody tr")
        expect(rows).to_have_count(3)
        page.get_by_label("Verdict").select_option("FAIL")
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text("−26.7 points p < 0.0001, beyond noise")

        rows.get_by_role("button").focus()
        page.keyboard.press("Enter")
        assert page.locator("#confusion td").all_inner_texts()[:4] == [
            "blue",
            "✓ 12",
            "·",
            "8",
        ]
        expect(page.locator("#failures")).to_contain_text("16 failed equals")
        page.locator(".trial summary").first.press("Enter")
        expect(page.locator(".trial dl").first).to_contain_text("✗ failed: expected")
        page.get_by_label("Beside").select_option("base on big")
        expect(page.locator("#beside tbody tr")).to_have_count(16)
        page.keyboard.press("Escape")
        expect(page.get_by_role("dialog")).to_be_hidden()
        page.get_by_label("Baseline").select_option("base on small")
        expect(rows).to_contain_text("the baseline")
        for better, worse in ((3, 11), (0, 0), (7, 7), (1400, 1500)):
            expected = stats.binomtest(better, better + worse).pvalue if better + worse else 1
            assert page.evaluate("([b, w]) => signTest(b, w)", [better, worse]) == pytest.approx(expected)


def test_the_copies_of_one_input_show_no_difference_beyond_noise(tmp_path, serve, browse):
    url = serve(lambda request: "no" if request["model"] == "small" and not number(request) else question(request)).url
    cases = [{"input": f"case {n}", "expected": f"case {n}"} for n in [0] * 12 + [1, 2, 3]]
    run(workspace(tmp_path, {"big": url, "small": url}, cases))

    with browse() as page:
        expect(page.locator("#matrix tbody")).to_contain_text("−25.0 points p = 1, may be noise")


def test_markup_stays_text_and_a_narrow_dark_page_does_not_overflow(tmp_path, serve, browse):
    asked, name = Counter(), MARKUP.replace("/", "")

    def every_other_time(request):
        asked[question(request)] += 1
        return MARKUP if asked[question(request)] % 2 else "right"

    cases = [{"input": MARKUP, "expected": "right"}]
    run(workspace(tmp_path, {name: serve(every_other_time).url}, cases, suite={"repeats": 2}, name=MARKUP))

    with browse(viewport={"width": 360, "height": 700}, color_scheme="dark") as page:
        assert page.title() == f"Portability Report: {MARKUP}"
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
        expect(page.locator("body")).to_have_css("background-color", "rgb(20, 24, 28)")
        page.get_by_role("button", name="Light or dark").click()
        expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
        page.locator("#matrix").get_by_role("button", name=f"base on {name}").click()
        expect(page.locator("#flaky")).to_contain_text(f"{MARKUP}right1 of 2✗ failed{MARKUP}")
        expect(page.locator("img")).to_have_count(0)


def test_many_cells_are_paged_and_a_full_page_says_what_it_left_out(tmp_path, serve, browse, monkeypatch):
    monkeypatch.setattr(content, "MOST_BYTES", 150_000)
    url = serve(lambda _: "x" * 5000).url
    run(workspace(tmp_path, {f"m{n}": url for n in range(60)}, 2))

    with browse() as page:
        assert (tmp_path / "page.html").stat().st_size < 200_000
        expect(page.locator("#left-out")).to_contain_text("Of 120 trials that did not pass")
        expect(page.locator("#matrix tbody tr")).to_have_count(50)
        page.locator("#matrix").get_by_role("button", name="Next").click()
        expect(page.locator("#matrix tbody tr")).to_have_count(10)
        page.get_by_label("Search").fill("m59")
        expect(page.locator("#matrix tbody tr")).to_have_count(1)


def test_a_campaigns_test_shows_its_progress(tmp_path, serve, command, browse):
    colours(tmp_path, {"m": {"endpoint": serve(learns_from_examples).url}})
    assert command("optimize", "--optimizer", "examples", "--budget", 300).code == 0

    with browse() as page:
        expect(page.locator("#campaign")).to_contain_text("Accepted for m")
        expect(page.locator("#campaign figure")).to_contain_text("Best on validation: 100%")


def test_a_conformance_run_shows_its_matrix(tmp_path, serve, command, browse):
    workspace(tmp_path, serve().url)
    assert command("conform", "--adapter", "reference", "--level", "L1").code == 0

    with browse() as page:
        expect(page.locator("#conformance")).to_contain_text("1 of 1 adapter at L1")


def test_a_served_model_shows_its_memory_and_what_was_measured(tmp_path, weights, command, browse):
    workspace(tmp_path, {"m": weights()}, 3, {"settings": {"max_tokens": 512}})
    assert command("measure").code == command("grid", "run", "--ray", "off", "--set", "max_tokens=512").code == 0

    with browse() as page:
        expect(page.locator("#hardware")).to_contain_text("measured-peak-rss on")
        expect(page.locator("#plots figure").first).to_contain_text("embedded-s")
        words = page.locator("#run pre").inner_text().split()
    assert "--set=max_tokens=512" in words and command(*words[1:], "--ray", "off", "--json").json["model_calls"] == 3


def test_open_hands_the_page_to_the_browser(labelling, tmp_path, command, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", (opened := []).append)

    assert command("report", "--open").code == 0
    assert opened == [page.as_uri() for page in tmp_path.glob(".pact/runs/*/report.html")] != []
