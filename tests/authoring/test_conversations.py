"""`pact run` and `api.ask` hold a conversation of several turns."""

import io
import sys

import pytest

from pact.errors import PactError
from pact_grid import api
from tests.support.commands import workspace, write
from tests.support.model_server import question
from tests.support.scripts import calling, streamed, tool_results
from tests.support.strict_servers import TOOLS, signing

KEPT = "--conversation", "chat.json"
SHOP = """
seen = []
def note(item: str):
    seen.append(item)
    open(__file__ + ".calls", "a").write(item + " ")
    return "noted"
class Basket:
    def __init__(self):
        self.items = []
    def state(self):
        return self.items
    def add(self, item: str):
        self.items.append(item)
        return len(self.items)
"""


class Terminal(io.StringIO):
    def isatty(self):
        return True


def said(request):
    return [turn["content"] for turn in request["messages"] if turn["role"] != "system"]


def using(tool):
    """A model that passes each input to the tool, and answers with its result."""

    def script(request):
        is_asked = request["messages"][-1]["role"] == "user"
        return calling((tool, {"item": question(request)})) if is_asked else tool_results(request)[-1]

    return script


def test_a_later_command_sends_the_earlier_calls_with_their_opaque_parts(tmp_path, serve, command):
    server = serve(signing)
    workspace(tmp_path, server.url, 1, {"tools": TOOLS})

    answers = [command("run", "bot", text, *KEPT).out for text in ("One.", "Two.", "Three.")]

    assert (answers, len(server.requests)) == (["case 0\n"] * 3, 5)
    last = server.requests[-1]
    assert (tool_results(last), said(last)[-3:]) == (["Found."] * 2, ["Two.", "case 0", "Three."])
    assert last["messages"][-2]["reasoning_content"] == "musing 2"


def test_an_earlier_answer_or_turns_are_passed_on_and_each_input_is_hooked_once(tmp_path, serve):
    server = serve(lambda request: "ok")
    workspace(tmp_path, server.url, 1, {"hooks": {"quote": {"at": "input", "replace": "<{{ text }}>"}}})
    loaded = api.open_workspace(tmp_path)

    first = api.ask(loaded, "bot", "b", earlier=[{"user": "a"}, {"assistant": "given"}])
    api.ask(loaded, "bot", "c", earlier=first)
    api.ask(loaded, "bot", "d", earlier=first)

    start = ["<a>", "given", "<b>"]
    assert [*map(said, server.requests)] == [start, [*start, "ok", "<c>"], [*start, "ok", "<d>"]]


def test_an_environment_keeps_its_state(tmp_path, serve, command):
    write(workspace(tmp_path, serve(using("add")).url, 1, {"environment": {"ref": "s.py:Basket"}}), {"s.py": SHOP})

    assert [command("run", "bot", item, *KEPT).out for item in "abc"] == ["1\n", "2\n", "3\n"]


def test_a_later_turn_pauses_and_no_earlier_call_is_made_again(tmp_path, serve, command):
    server = serve(using("note"))
    write(
        workspace(tmp_path, server.url, 1, {"tools": {"note": {"ref": "s.py:note", "approval": True}}}), {"s.py": SHOP}
    )

    for item in "ab":
        assert "--conversation chat.json --approve" in command("run", "bot", item, *KEPT).err
        assert command("run", "--resume", "--approve", *KEPT).out == "noted\n"

    assert ((tmp_path / "s.py.calls").read_text(), len(server.requests)) == ("a b ", 4)
    assert len(api.read_conversation(tmp_path / "chat.json").given) == 2


def test_at_a_terminal_each_line_is_a_turn_and_approvals_are_asked_for(tmp_path, serve, command, monkeypatch):
    server = serve(using("note"))
    write(
        workspace(tmp_path, server.url, 1, {"tools": {"note": {"ref": "s.py:note", "approval": True}}}), {"s.py": SHOP}
    )
    monkeypatch.setattr(sys, "stdin", Terminal("a\ny\n\nb\nno\n"))

    ended = command("run", "bot")

    assert (ended.code, ended.out) == (0, "noted\nError: a person refused this call\n")
    assert (said(server.requests[-1])[0], (tmp_path / "s.py.calls").read_text()) == ("a", "a ")


def test_each_turn_of_a_chat_streams_from_one_start_of_its_engine(tmp_path, serve, weights):
    workspace(tmp_path, {"m": serve(lambda request: streamed("x", "y")).url, "local": weights()}, 1)
    loaded, pieces, notes, progress = api.open_workspace(tmp_path), [], [], api.Progress()
    progress.say = notes.append

    with api.open_chat(loaded, "bot", write=pieces.append) as chat:
        chat.ask("Two.", earlier=chat.ask("One."))
    with api.open_chat(loaded, "bot", api.Selection(models=["local"]), progress) as chat:
        first, at_first = chat.ask("One."), list(notes)
        assert chat.ask("Two.", earlier=first).ended == "answered"

    assert pieces == ["x", "y", "\n"] * 2
    assert at_first and notes == at_first


def test_what_cannot_go_on_is_refused_and_no_file_is_overwritten(tmp_path, serve, command):
    server = serve()
    workspace(tmp_path, server.url, 1)
    command("run", "bot", "One.", *KEPT)
    kept = api.read_conversation(tmp_path / "chat.json")
    with pytest.raises(PactError, match="do not lead to an answer"):
        api.ask(api.open_workspace(tmp_path), "bot", "Two.", earlier=kept.model_copy(update={"events": ({},)}))
    assert "holds no conversation" in command("run", "bot", "Two.", "--conversation", "workspace.yaml").err
    with (tmp_path / "film.mp4").open("wb") as film:
        film.truncate(2**30)
    assert "[too-large]" in command("run", "bot", "Two.", "--conversation", "film.mp4").err

    workspace(tmp_path, server.url, 1, {"loop": "self-consistency"})
    assert "[bad-conversation]" in command("run", "bot", "Two.", *KEPT).err
    workspace(tmp_path, server.url, 1, {"instructions": "Be brief."})
    assert command("run", "bot", "Two.", *KEPT, "--set", "temperature=1").out == "Two.\n"
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("path", "said"), [("agents.json", "part of the workspace"), ("absent/chat.json", "its folder does not exist")]
)
def test_a_file_that_would_break_the_workspace_or_cannot_be_kept_is_refused(tmp_path, serve, command, path, said):
    server = serve()
    workspace(tmp_path, server.url, 1)

    assert said in command("run", "bot", "One.", "--conversation", path).err
    assert not (server.requests or (tmp_path / path).exists())
