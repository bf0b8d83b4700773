import json

from pact.verdicts.paired import PairedComparison
from pact_grid.optimize.acceptance import rejection_reason
from pact_grid.results.report import CellReport, CheckScore
from tests.support.campaigns import campaign, colour_cases, colours


def test_a_reflector_is_told_which_field_and_which_check_failed(tmp_path, serve):
    asked = []
    model = serve(lambda _: '{"colour": "pink", "size": 1}')
    reflector = serve(lambda request: asked.append(request["messages"][-1]["content"]) or "```\nTry harder.\n```")
    cases = [case | {"expected": json.dumps({"colour": case["expected"], "size": 1})} for case in colour_cases(12, 12)]
    checks = ["json_fields", {"metric": "not_contains", "value": "pink", "id": "no-pink"}]
    colours(tmp_path, {"m": model.url, "wise": reflector.url}, cases, suite={"checks": checks})

    campaign(tmp_path, optimizer="gepa", models=("m",), reflector="wise", budget=80)

    assert '`colour` is "pink", not' in asked[0] and "; no-pink: " in asked[0] and "`size` is" not in asked[0]


def test_a_winner_may_not_lose_a_bar_that_the_baseline_reaches():
    def cell(verdict):
        return CellReport.model_construct(checks=(CheckScore.model_construct(id="total", verdict=verdict),))

    gain = PairedComparison(100, 30, 0, 0.3)
    assert "`total`" in rejection_reason(gain, cell("PASS"), cell("FAIL"), 0, 0.05, None)
    assert rejection_reason(gain, cell("FAIL"), cell("FAIL"), 0, 0.05, None) is None
