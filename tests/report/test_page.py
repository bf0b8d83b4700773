"""The page, in a real browser."""

import asyncio
import json
import re
import shutil
import webbrowser
from collections import Counter
from contextlib import closing, contextmanager
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright
from scipy import stats

from pact_grid import api
from pact_grid.page import content, slices, summaries
from tests.support.campaigns import colours, learns_from_examples
from tests.support.cascades import sure
from tests.support.commands import workspace, write
from tests.support.grids import number, run, store_of
from tests.support.model_server import ModelServer, completion, failure, question
from tests.support.scripts import calling
from tests.support.shops import clerk, shop, shopper, task

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")
SPARING = ["--disable-gpu", "--disable-site-isolation-trials", "--host-resolver-rules=MAP * ~NOTFOUND"]
SPARING += [
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI,"
    "SpareRendererForSitePerProcess,RenderDocument,BackForwardCache,PaintHolding,MediaRouter,OptimizationHints"
]
"""Without these, Chromium emulates a GPU, draws its own toolbar, and starts more processes. It finds no host."""
MARKUP = "</script><img src=x onerror=alert(1)><!-- $data"
LABELS = ("red", "green", "blue")
WIDE, NARROW = {"width": 1280, "height": 800}, {"width": 390, "height": 700}


@pytest.fixture(scope="module")
def visiting():
    """Gives a context in which a file is open, and must load nothing and log nothing.

    All share one tab, since a new one costs a second. Playwright's event loop counts as running only inside the
    context: a run has its own.
    """

    @contextmanager
    def opened(path, viewport=WIDE, color_scheme="light"):
        asyncio._set_running_loop(loop)
        try:
            page.set_viewport_size(viewport)
            page.emulate_media(color_scheme=color_scheme)
            heard.clear()
            page.goto(path.as_uri())
            assert set(heard) == {path.as_uri()}
            yield page
            assert set(heard) == {path.as_uri()}
        finally:
            asyncio._set_running_loop(None)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=SPARING)
        page, heard = browser.new_page(), []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: heard.append(str(what)))
        page.on("request", lambda request: heard.append(request.url.partition("#")[0]))
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield opened
        asyncio._set_running_loop(loop)


@pytest.fixture
def browse(tmp_path, command, visiting):
    """Makes `pact report`'s page, and gives a context in which it is open."""

    def opened(*flags, **options):
        assert command("report", *flags, "-o", "page.html").code == 0
        return visiting(tmp_path / "page.html", **options)

    return opened


def off_screen(page):
    """The text of what lies beyond the right edge, on the page or in its dialog."""
    script = "all => all.filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.textContent)"
    return page.locator("td, th, dd, p, figure, select, .sides").evaluate_all(script)


def column(page, part, name):
    return page.locator(f'{part} td[data-name="{name}"]')


def team_answer(request):
    """Of 64 cases, `small` loses the 28 first, one more being cut off and right; `near` and `twin` lose the 6 first."""
    n, model, asked = number(request), request["model"], question(request).split()[0]
    if asked == "route":
        if model == "small" and n in (0, 1, 63):
            return completion("intent 31" if n == 63 else "I think", "length")
        return "intent 31" if n < {"big": 0, "small": 28}.get(model, 6) else f"intent {n // 2}"
    if asked == "extract":
        return json.dumps({"total": n, MARKUP: "nowhere" if model == "small" and n < 2 else "Brest"})
    return calling(("tide", {"port": MARKUP if model == "small" and n else "Brest"}))


@pytest.fixture(scope="module")
def team_file(tmp_path_factory):
    """The page of three agents on four models: one has 32 labels, one fields and repeats, and one calls a tool."""
    root, tide = tmp_path_factory.mktemp("team"), {"name": "tide", "parameters": {"port": "string"}}
    routes = [
        {"input": f"route {n}", "expected": f"intent {n // 2}", MARKUP: MARKUP if n < 16 else "other"}
        for n in range(64)
    ]
    orders = [{"input": f"extract {n}", "expected": json.dumps({"total": n, MARKUP: "Brest"})} for n in range(4)]
    wanted = [{"name": "tide", "arguments": {"port": "Brest"}}]
    calls = [{"input": f"call {n}", "tools": [tide], "expected_tools": wanted} for n in range(3)]
    fields = [{"metric": "json_fields", "id": "order", "min_score": 0.75}]
    agent = {"instructions": "Do it.", "model": "big"}
    with closing(ModelServer(team_answer)) as server:
        prices = {"big": 1000, "near": 100, "twin": 100, "small": 10}
        models = {name: {"endpoint": server.url, "cost": {"input": n, "output": n}} for name, n in prices.items()}
        files = {
            "agents/extractor/agent.yaml": agent | {"contract": {"evals": ["orders"]}},
            "evals/orders/suite.yaml": {"min_score": 0.4, "repeats": 2, "checks": fields},
            "evals/orders/cases.csv": orders,
            "agents/caller/agent.yaml": agent | {"loop": "direct", "contract": {"evals": ["calls"]}},
            "evals/calls/suite.yaml": {"min_score": 0.8, "checks": ["tool_called"]},
            "evals/calls/cases.yaml": calls,
        }
        report = run(write(workspace(root, models, routes, {"volume": 1000}), files))
    api.save_report(store_of(root), report, "html", root / "page.html")
    return root / "page.html"


@pytest.fixture(params=[WIDE, NARROW], ids=["wide", "narrow"])
def team(request, team_file, visiting):
    """That page, at either width."""
    with visiting(team_file, viewport=request.param) as page:
        yield page


def open_cell(page, agent, model):
    page.get_by_label("Agent", exact=True).select_option(agent)
    page.locator("#matrix").get_by_role("link", name=f"base on {model}").click()


def test_columns_sort_and_the_address_keeps_the_filters_and_the_open_cell(team):
    assert off_screen(team) == []
    team.get_by_label("Agent", exact=True).select_option("bot")
    by_cost = team.locator("#matrix").get_by_role("button", name="1,000 requests")
    by_cost.click()
    expect(column(team, "#matrix", "1,000 requests")).to_have_text(["$0.12", "$1.20", "$1.20", "$12.00"])
    team.locator("#matrix").get_by_role("button", name="score").click()
    team.keyboard.press("Enter")
    scores = ["100.0%", "90.6%", "90.6%", "56.2%"]
    expect(column(team, "#matrix", "score")).to_have_text(scores)
    team.locator("#matrix").get_by_role("link", name="base on small").click()
    team.get_by_label("Beside").select_option("base on big")
    team.reload()
    expect(team.locator("#cell-title")).to_have_text("bot × main: base on small")
    expect(team.locator("#beside")).to_contain_text("better on 0 and worse on 28 of 64 cases")
    assert off_screen(team) == []
    team.go_back()
    expect(team.get_by_role("dialog")).to_be_hidden()
    expect(column(team, "#matrix", "score")).to_have_text(scores)
    team.get_by_label("Baseline").select_option("base on small")
    expect(column(team, "#matrix", "against the baseline").first).to_contain_text("+43.8 points")


def test_a_pair_reads_the_same_in_the_table_and_in_the_cell_and_rounds_as_python_does(team):
    reading = "−9.4 points p = 0.0313, may be noise among 3 comparisons"
    open_cell(team, "bot", "near")
    team.get_by_label("Beside").select_option("base on big")
    expect(team.locator("#beside")).to_contain_text(reading)
    expect(column(team, "#matrix", "against the baseline").nth(1)).to_have_text(reading)
    values = [0.5625, 0.4375, 0.0015, 0.0025, 0.125, 1 / 3]
    shown = team.evaluate("all => all.map(value => [score({score: value}), points(value)])", values)
    assert shown == [[f"{value:.1%}", f"{value * 100:+.1f} points"] for value in values]


def test_many_labels_are_ranked_and_every_trial_can_be_read(team):
    open_cell(team, "bot", "small")
    expect(team.locator("#pairs tbody tr").first.locator("td")).to_have_text(["intent 0", "i think", "2 trials"])
    expect(team.locator("#wrong-answers td")).to_have_text(
        ["intent 31", "yes", "26 trials", "i think", "no", "2 trials"]
    )
    team.locator("#pairs").get_by_role("button", name="2 trials").first.click()
    assert sorted(team.locator("#pairs .trial").all_inner_texts()) == ["route 0 → I think", "route 1 → I think"]
    cut_off = "cut off at a token limit"
    expect(team.get_by_role("dialog")).to_contain_text(f"3 answers {cut_off}")
    expect(team.locator("#trials > details > summary")).to_have_text(["28 failed equals", f"3 {cut_off}", "36 passed"])
    team.locator("#trials").get_by_text("36 passed").click()
    passing = team.locator("#trials > details").last.locator(".trial").first
    passing.click()
    expect(passing).to_contain_text("equals✓ passed")
    assert off_screen(team) == []


def test_a_slice_that_loses_opens_its_transcripts_side_by_side(team):
    first = team.locator("#slices tbody tr").first
    expect(team.locator("#slices")).to_contain_text(f"By {MARKUP}, 2 of 6 slices lose")
    shown = [MARKUP, "bot × main: base on small", "0.0%", "0–19%", "16", "100.0% base on big", "−100.0 points loses"]
    expect(first.locator("td")).to_have_text(shown)
    first.get_by_role("link").click()
    team.reload()
    expect(team.locator("#slice h3")).to_have_text(f"{MARKUP}: {MARKUP}")
    ours, theirs = team.locator("#slice .sides").first.locator("> div").all()
    expect(ours).to_contain_text("base on small✗ failed")
    expect(theirs).to_contain_text("base on big✓ passed")
    assert ours.bounding_box()["y"] == theirs.bounding_box()["y"] and off_screen(team) == []
    team.locator("#slice").get_by_role("button", name="Next").click()
    expect(team.locator("#slice .case")).to_have_count(6)
    expect(team.locator("#slice .case").first).to_be_in_viewport()
    expect(team.locator("img")).to_have_count(0)


def test_fields_and_faults_in_tool_calls_lead_to_their_trials(team):
    open_cell(team, "extractor", "small")
    expect(column(team, "#checks", "name")).to_have_text(["order", MARKUP, "total"])
    expect(column(team, "#checks", "score")).to_have_text(["50.0%", "50.0%", "100.0%"])
    expect(team.locator("#checks tbody tr").first).to_contain_text("75%✗ FAIL")
    expect(team.locator("#repeats tbody tr").last.locator("td")).to_have_text(["2", "50%", "50%"])
    team.locator("#checks").get_by_role("button", name="4 trials").last.click()
    expect(team.locator("#checks .trial")).to_have_count(4)
    team.locator("#checks .trial").first.click()
    expect(team.locator("#checks .trial").first).to_contain_text(f"wrong fields{MARKUP}")
    assert off_screen(team) == []
    team.get_by_role("button", name="Close").click()

    open_cell(team, "caller", "small")
    expect(team.locator("#causes td")).to_have_text(["wrong argument", "tide", "port", "2 trials"])
    team.locator("#causes").get_by_role("button", name="2 trials").click()
    team.locator("#causes .trial").first.click()
    expect(team.locator("#causes .trial").first).to_contain_text(f"tool calltide {json.dumps({'port': MARKUP})}")
    assert off_screen(team) == []


def test_each_mark_of_a_plot_opens_its_own_cell_by_click_and_by_tab(team):
    marks = team.locator("#plots figure").first.get_by_role("link")
    for model in ("near", "twin", "small", "big"):
        marks.and_(team.get_by_label(f"base on {model}:")).click()
        expect(team.locator("#cell-title")).to_have_text(f"bot × main: base on {model}")
        team.get_by_role("button", name="Close").click()
    marks.first.focus()
    team.keyboard.press("Tab")
    team.keyboard.press("Enter")
    expect(team.locator("#cell-title")).to_have_text("bot × main: base on near")


def test_a_negative_volume_is_refused_and_a_made_up_address_is_only_text(team):
    team.get_by_label("Requests a month of bot").fill("-5")
    expect(team.locator("#costs tbody tr").first).to_contain_text("0 or more.unknown")
    keys = ("search", "cell", "slice", "by", "beside", "agent", "baseline", "cells-sort", "cells-page", "plot")
    for value in ("__proto__", "length", "99999", MARKUP):
        team.goto(f"{team.url.partition('#')[0]}#{urlencode(dict.fromkeys(keys, value))}")
        expect(team.get_by_label("Search")).to_have_value(value)
        expect(team.get_by_role("dialog")).to_be_hidden()
    expect(team.locator("img")).to_have_count(0)


def test_a_simulated_users_turns_and_the_control_are_shown(tmp_path, serve, browse):
    run(shop(tmp_path, serve(clerk).url, serve(shopper).url, [task("tea", "jam"), task("tea", reference_calls=[])]))

    with browse(viewport=NARROW) as page:
        page.locator("#matrix tbody a").click()
        expect(page.locator("#controls td")).to_have_text(["doing nothing", "50%"])
        page.locator("#trials").get_by_text("1 passed").click()
        (trial := page.locator(".trial", has_text="tea jam")).click()
        expect(trial).to_contain_text('userteatool calladd {"item": "tea"}tool result1modelDone: 1userjam')
        expect(trial).to_contain_text('state at the enditems.0: "tea"')


@pytest.mark.parametrize(("rest", "price", "may_win"), [("wrong", 1, False), (None, 1, True), (None, 100, False)])
def test_only_a_cheaper_cell_that_can_still_pass_puts_the_choice_in_doubt(
    tmp_path, serve, browse, rest, price, may_win
):
    def answer(request):
        if request["model"] == "big":
            return question(request)
        return rest or question(request) if number(request) < 20 else failure(400)

    url = serve(answer).url
    models = {name: {"endpoint": url, "cost": {"input": n, "output": n}} for name, n in (("big", 10), ("other", price))}
    report = run(workspace(tmp_path, models, 21, suite={"min_score": 0.6}) if rest else workspace(tmp_path, models, 40))
    assert not report.finished and report.recommendations[0].chosen.proven

    with browse() as page:
        doubt = "? This run is not finished, so the choice may yet go to base on other."
        expect(page.locator("#recommendations .open")).to_have_text([doubt] if may_win else [])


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


def test_cases_that_were_chosen_for_their_failures_show_no_loss(labelling, command, browse):
    assert command("grid", "run", "--ray", "off", "--failed").code == 0

    with browse() as page:
        expect(column(page, "#matrix", "against the baseline").last).to_have_text("−100.0 points")
        expect(page.locator("#slices")).to_contain_text("no loss is tested")
        expect(page.locator("#slices")).not_to_contain_text("noise")
        expect(page.locator("#recommendations h3")).to_have_text("? bot: only some cases were run")
    by_label = command("report", "--by", "expected").out
    assert "-100.0 points" in by_label and "noise" not in by_label


def test_a_right_answer_whose_search_failed_is_no_wrong_answer(tmp_path, serve, browse):
    agent = {"retrievers": {"notes": {"top": 1, "documents": {"a": "Each case.", "b": "Other."}}}}
    cases = [{"input": f"case {n}", "expected": LABELS[n // 3], "expected_document": "b"} for n in range(4)]
    suite = {"checks": ["contains", {"metric": "retrieved", "id": "search"}]}
    run(workspace(tmp_path, serve(lambda request: "It is red.").url, cases, agent, suite=suite))

    with browse() as page:
        page.locator("#matrix tbody a").first.click()
        expect(page.locator("#pairs td")).to_have_text(["green", "it is red.", "1 trial"])
        expect(page.locator("#confusion tbody tr")).to_have_count(1)
        page.locator("#wrong-answers").get_by_role("button", name="1 trial").click()
        expect(page.locator("#wrong-answers .trial")).to_have_text([re.compile("case 3")])


def test_a_cascade_is_plotted_between_its_models_by_cost_and_by_the_share_handed_on(tmp_path, serve, browse):
    small = serve(lambda request: sure(question(request), 0.9) if number(request) % 4 else sure("wrong", 0.5))
    urls = {"small": small.url, "big": serve(question).url}
    models = {
        name: {"endpoint": url, "cost": {"input": 9**n, "output": 0}} for n, (name, url) in enumerate(urls.items())
    }
    cascade = {"model": "small", "escalate": {"to": "big", "below": 0.8}}
    workspace(tmp_path, models, 8, {"variants": {"cascade": cascade, "large": {"model": "big"}}}, matrix={})
    run(tmp_path)

    with browse() as page:
        by_cost, by_share = (page.locator("#plots figure", has_text=title) for title in ("cost of", "share handed on"))
        expect(by_cost).to_contain_text("cascade on small (100.0%, $0.03")
        expect(by_share).to_contain_text("base on small (75.0%, 0%); cascade on small (100.0%, 25%).")
        expect(by_share.get_by_role("link", name="large on big: PASS, 100.0%, 100%")).to_be_visible()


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

        rows.get_by_role("link").focus()
        page.keyboard.press("Enter")
        assert page.locator("#confusion td").all_inner_texts()[:4] == [
            "blue",
            "✓ 12",
            "·",
            "8",
        ]
        expect(page.locator("#trials")).to_contain_text("16 failed equals")
        page.locator(".trial summary").first.press("Enter")
        expect(page.locator(".trial dl").first).to_contain_text("✗ failed: expected")
        page.get_by_label("Beside").select_option("base on big")
        expect(page.locator("#beside").get_by_role("status")).to_have_text("1–10 of 16 cases")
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
        page.locator("#matrix").get_by_role("link", name=f"base on {name}").click()
        expect(page.locator("#flaky")).to_contain_text(f"{MARKUP}right1 of 2{MARKUP}")
        expect(page.locator("img")).to_have_count(0)


def test_many_cells_are_paged_and_a_full_page_says_what_it_left_out(tmp_path, serve, browse, monkeypatch):
    monkeypatch.setattr(content, "MOST_BYTES", 150_000)
    monkeypatch.setattr(summaries, "PART_BYTES", 1000)
    monkeypatch.setattr(slices, "PART_BYTES", 1000)
    url = serve(lambda _: "x" * 5000).url
    cases = [{"input": f"case {n}", "expected": "right", "side": "ab"[n]} for n in range(2)]
    run(workspace(tmp_path, {f"m{n}": url for n in range(60)}, cases))

    with browse("--by", "side") as page:
        assert (tmp_path / "page.html").stat().st_size < 220_000
        for words in ("Of 120 trials, ", "cells have no list of trials", "cells have no slices by side"):
            expect(page.locator("#left-out")).to_contain_text(words)
        rows = page.locator("#matrix tbody tr")
        for viewport in (WIDE, NARROW):
            page.set_viewport_size(viewport)
            expect(rows).to_have_count(50)
            page.locator("#matrix").get_by_role("button", name="Next").click()
            expect(rows).to_have_count(10)
            expect(rows.first).to_be_in_viewport()
            assert off_screen(page) == []
            page.locator("#matrix").get_by_role("button", name="Previous").click()
        page.get_by_label("Search").fill("m59")
        expect(page.locator("#matrix tbody tr")).to_have_count(1)


def test_a_campaigns_test_shows_its_progress(tmp_path, serve, command, browse):
    colours(tmp_path, {"m": {"endpoint": serve(learns_from_examples).url}})
    assert command("optimize", "--optimizer", "examples", "--budget", 300).code == 0

    with browse() as page:
        expect(page.locator("#campaign")).to_contain_text("Accepted for m")
        expect(page.locator("#campaign figure")).to_contain_text("Best on validation: 100%")
        page.set_viewport_size(NARROW)
        assert off_screen(page) == []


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
        expect(column(page, "#hardware", "tokens a second")).to_have_text(re.compile(r"\d"))
        page.set_viewport_size(NARROW)
        assert off_screen(page) == []
        words = page.locator("#run pre").inner_text().split()
    assert "--set=max_tokens=512" in words and command(*words[1:], "--ray", "off", "--json").json["model_calls"] == 3


def test_open_hands_the_page_to_the_browser(labelling, tmp_path, command, monkeypatch):
    monkeypatch.setattr(webbrowser, "open", (opened := []).append)

    assert command("report", "--open").code == 0
    assert opened == [page.as_uri() for page in tmp_path.glob(".pact/runs/*/report.html")] != []
