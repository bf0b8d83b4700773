"""`retrieved` finds a quotation only where the passage says the same."""

import pytest

from pact.evals.cases import Case
from pact.evals.retrieval_check import PassageSet
from pact.harness.events import Passage


@pytest.mark.parametrize(
    ("quote", "passage", "is_found"),
    [
        ("kept at -18", "It is kept at 18 degrees.", False),
        ("18 degrees", "It is kept at -18 degrees.", False),
        ("costs 5", "It costs 5,000 a year.", False),
        ("5 mg", "Take 2.5 mg.", False),
        ("closes at 6", "It closes at 6:30.", False),
        ("costs €5", "It costs $5.", False),
        ("लड़की", "लड़का", False),
        ("kept at -18", "It is kept at \N{MINUS SIGN}18.", True),
        ("costs 5000", "It costs 5,000.", True),
        ("5 a night", "It costs $5 a night.", True),
        ("10-12 days", "Allow 10\N{EN DASH}12 days.", True),
        ("closes at 6", "It _closes_ at **6**, not 7.", True),
    ],
)
def test_numbers_and_words_are_compared_whole(quote, passage, is_found):
    case = Case("1", "key", "Well?", fields={"expected_passage": [quote]})

    assert (not list(PassageSet([Passage("a", passage)]).lacks(case))) == is_found
