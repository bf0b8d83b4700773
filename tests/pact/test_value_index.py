"""Finding a recorded call among many."""

import pytest

from pact.evals import value_index
from pact.evals.matching import same
from pact.evals.value_index import ValueIndex

TEXTS = ["Straße", " STRASSE ", "é", "e\u0301", "", "nan", "Infinity", "TRUE", "null", '"7"', "1_0"]
NUMBERS = ["7", "7.0", "7e0", "007", 7, 7.0, "-0", 0, -0.0, 1, 10, 2**70, 2**70 + 1, str(2**70), 10**400, float("inf")]
NESTED = ["[7]", " [7] ", [7], ["7"], [], '{"a": 1}', '{"A": 1}', {"a": 1}, {"a": "1"}, {"A": 1}, {"a": "[7]"}, {}]
VALUES = [{"x": each} for each in (*TEXTS, *NUMBERS, *NESTED, {"a": [7]}, True, False, None)]


@pytest.mark.parametrize("wanted", [VALUES, VALUES[::-1], *([each] for each in VALUES)])
def test_it_finds_what_comparing_with_each_would(wanted):
    index = ValueIndex(wanted)

    for got in VALUES:
        assert index.first(got) == next((at for at, each in enumerate(wanted) if same(each, got)), None), got


def test_a_call_is_compared_with_one_of_a_thousand(monkeypatch):
    compared = []
    monkeypatch.setattr(value_index, "same", lambda *pair: compared.append(pair) or same(*pair))
    index = ValueIndex([{"order": {"id": str(number)}, "city": "Köln"} for number in range(1000)])

    assert (index.first({"city": "KÖLN", "order": {"id": 999}}), len(compared)) == (999, 1)
