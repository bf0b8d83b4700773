"""An agent that was written for a large model keeps 95% of its score on a small one, or is told what failed."""

from tests.support.campaigns import colour_cases, colours, label, learns_from_examples
from tests.support.commands import write
from tests.support.model_server import question


def moved(root, serve, command, small):
    large = serve(lambda request: label(question(request)))
    colours(root, {"large": large.url, "small": serve(small).url}, colour_cases(30, 30))
    write(root, {"evals/main/suite.yaml": {"checks": ["equals"]}})
    return command(
        "resolve",
        "--baseline",
        "large",
        "--optimize",
        "--accept-learned",
        "--budget",
        250,
        "--allow-unproven",
        "--json",
    )


def test_a_learned_variant_that_keeps_the_score_is_locked_with_its_baseline(tmp_path, serve, command):
    (binding,) = moved(tmp_path, serve, command, learns_from_examples).json["bindings"]

    assert (binding["model"], binding["verdict"], bool(binding["learned"])) == ("small", "PASS", True)
    assert binding["suites"][0]["retained"]["share"] == 1
    stated = {"model": "large", "retain": 0.95, "optimised": False, "scores": {"main": 1}}
    assert binding["baseline"].items() >= stated.items()


def test_one_that_keeps_28_of_30_fails_with_the_check_named_and_no_lock(tmp_path, serve, command):
    def nearly(request):
        return "unsure" if question(request) in ("test message 1", "test message 2") else learns_from_examples(request)

    result = moved(tmp_path, serve, command, nearly)

    (found,) = result.json["agents"]
    assert (result.code, found["best"]["verdict"], (tmp_path / "pact.lock").exists()) == (1, "FAIL", False)
    assert "keeps 93.3% of the baseline's score, and 95% is required" in str(found["failing"])
    assert "`equals` in 2" in str(found["failing"])
