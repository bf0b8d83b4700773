"""A run of the first edition, whose replies had marks that it took for part of the answer."""

import pytest

from tests.support.commands import workspace
from tests.support.forging import attempts, entries_of, rechain
from tests.support.grids import log_of, run


def as_first_edition(root, first_reply):
    """Rewrites a trial that was corrected once, as if its first reply had been this one."""
    entries = entries_of(log_of(root))
    entries[0]["record"]["rules"] = 1
    attempts(entries, "passed")[0]["body"]["events"][0]["text"] = first_reply
    rechain(log_of(root), entries)


@pytest.fixture
def corrected(tmp_path, serve):
    server = serve(lambda request: "case 0" if len(request["messages"]) > 2 else "neither")
    run(workspace(tmp_path, server.url, 1, {"choices": ["case 0", "case 1"]}))
    return tmp_path


@pytest.mark.parametrize(("reply", "adoption"), [("case 0<|im_end|>", "unverifiable"), ("case 0", "rejected")])
def test_only_such_marks_excuse_a_seal_whose_events_give_another_answer(corrected, command, reply, adoption):
    as_first_edition(corrected, reply)
    command("keygen", "-o", "key")
    command("seal", "--key", "key")

    assert command("verify", "--trust", "key.pub", "--json").json["adoption"] == adoption


def test_an_answer_of_several_steps_is_asked_for_again(corrected):
    as_first_edition(corrected, "case 0<|im_end|>")

    (cell,) = run(corrected).cells

    assert (cell.passed, cell.reused) == (1, 0)
