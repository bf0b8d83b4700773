"""`pact optimize --escalate-to`: the first stage that it takes, its threshold, and the test that proves it."""

import csv
import shutil

import pytest
import yaml

from pact.errors import PactError
from pact_grid.store.levels import next_level
from pact_grid.store.store import Store
from pact_grid.workspaces import open_workspace
from tests.support.campaigns import campaign, colour_cases, colours, label
from tests.support.cascades import sure
from tests.support.commands import shared, write
from tests.support.embedder import WordEmbedder
from tests.support.grids import number, run
from tests.support.model_server import question


def right(request):
    return label(question(request))


def unsure_where_wrong(request):
    """It is wrong on a third, at 0.3, and right on a sixth at 0.6 and on the rest at 0.9."""
    return sure(right(request), 0.6 if number(request) % 6 == 1 else 0.9) if number(request) % 3 else sure("no", 0.3)


@pytest.fixture
def pair(tmp_path, serve):
    small, big = serve(unsure_where_wrong), serve(right)
    colours(tmp_path, {"small": small.url, "big": big.url}, colour_cases(60, 30))
    return small, big


def assert_its_seal_holds(root, command):
    (record,) = root.glob("campaigns/*.yaml")
    assert command("keygen", "-o", key := root / "key").code == command("seal", record, "--key", key).code == 0
    assert (verified := command("verify", record, "--trust", f"{key}.pub")).code == 0, verified.out


def test_the_threshold_is_fitted_without_the_test_and_then_proven_on_it(tmp_path, pair, command):
    done = command("optimize", "--escalate-to", "big", "--ray", "off")

    assert "ACCEPTED; it passes the test with 100.0%, proven, and hands 33.3% on" in done.out, done.out + done.err
    variant = yaml.safe_load((tmp_path / "agents/bot/variants/cascade-big.yaml").read_text())
    assert (variant["escalate"], variant["learned"]["escalated"]) == ([{"to": "big", "below": 0.6}], 0.3333)
    for server in pair:
        is_test = [question(each).startswith("test") for each in server.requests if "message" in question(each)]
        assert is_test == sorted(is_test)
    assert_its_seal_holds(tmp_path, command)


def test_a_fit_aims_at_the_level_that_earlier_runs_have_left(tmp_path, pair):
    def level():
        return next_level(Store(tmp_path / ".pact"), "bot", open_workspace(tmp_path).cases["main"], 2, ["bot"])

    fresh = level()
    run(tmp_path)

    assert (fresh, level()) == pytest.approx(((0.05 - 0.05 / 5) / 2, (0.05 / 5 - 0.05 / 9) / 2))


def test_where_no_threshold_secures_the_bar_the_test_is_not_looked_at(tmp_path, pair):
    pair[1].script = lambda request: right(request) if number(request) % 4 else "no"
    write(tmp_path, {"evals/main/suite.yaml": {"min_score": 0.9, "checks": ["equals"]}})

    (target,) = campaign(tmp_path, escalate_to="big").targets

    assert (target.accepted, target.test_run, target.fit.secured) == (False, None, False)
    assert target.reason == "no threshold secures 90%: the best scores 91.7% on 60 cases"


def test_a_target_that_gives_no_log_probabilities_stops_it_with_that_cause(tmp_path, pair):
    pair[0].script = right

    result = campaign(tmp_path, escalate_to="big")

    assert "`small` gave no log probabilities" in result.stopped and not (result.files or pair[1].requests)


def test_the_nearest_examples_come_first_where_they_score_more(tmp_path, serve, tmp_path_factory, monkeypatch, command):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    small, big = serve(lambda _: "no"), serve(right)
    # Four inputs in five name their colour.
    cases = [
        case | {"input": f"{case['expected'] if n % 5 else 'plain'} {case['split']}{n} {n}"}
        for n, case in enumerate(colour_cases(60, 30))
    ]
    colours(tmp_path, {"small": small.url, "big": big.url, "e": WordEmbedder(big).entry}, cases)
    write(tmp_path, {"models/embedder.txt": "e"})

    result = campaign(tmp_path, escalate_to="big")

    assert result.accepted and result.after.proven and 0 < result.after.escalated <= 0.2
    assert "answer: " in result.targets[0].diff
    assert_its_seal_holds(tmp_path, command)


@pytest.mark.parametrize(
    ("asked", "bar", "said"),
    [
        ({"escalate_to": "small"}, 0.8, "is the target itself"),
        ({"escalate_to": "bgi"}, 0.8, "unknown model `bgi`"),
        ({"escalate_to": "big", "optimizer": "random"}, 0.8, "takes no `--optimizer`"),
        ({"escalate_to": "big"}, 1, "`min_score` of 100%"),
    ],
)
def test_a_fit_that_cannot_work_is_refused_before_any_call(tmp_path, pair, asked, bar, said):
    write(tmp_path, {"evals/main/suite.yaml": {"min_score": bar, "checks": ["equals"]}})

    with pytest.raises(PactError, match=said):
        campaign(tmp_path, **asked)

    assert not (pair[0].requests or (tmp_path / "evals/main/splits.csv").exists())


@pytest.mark.engines
def test_on_bank_77_it_gets_95_percent_and_hands_on_at_most_a_quarter(tmp_path, serve):
    root = shutil.copytree(shared("workspaces/bank-77"), tmp_path / "bank", copy_function=shutil.copyfile)
    with (root / "evals/intents/cases.csv").open(encoding="utf-8", newline="") as file:
        labels = {row["input"].strip(): row["expected"] for row in csv.DictReader(file)}
    models = {"small": serve(lambda _: "no"), "big": serve(lambda request: labels.get(question(request).strip(), "1"))}
    catalog = yaml.safe_load((root / "models/catalog.yaml").read_text())
    catalog |= {name: {"endpoint": server.url} for name, server in models.items()}
    write(root, {"models/catalog.yaml": catalog, "evals/intents/suite.yaml": {"min_score": 0.9, "checks": ["equals"]}})

    after = campaign(root, models=("small",), escalate_to="big", budget=2000).after

    assert after.proven and after.score >= 0.95 and after.escalated <= 0.25
