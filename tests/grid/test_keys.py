"""No key reaches a file, no key changes a mark, and no other user of the machine gets at an engine or a store."""

import pytest

from tests.support.commands import workspace
from tests.support.grids import run
from tests.support.model_server import failure
from tests.support.stand_in_engine import starts


def stored(root):
    return b"".join(path.read_bytes() for path in (root / ".pact").rglob("*") if path.is_file())


def keyed(root, server, monkeypatch, key, expected="fine"):
    monkeypatch.setenv("DOOR", key)
    cases = [{"input": "How is it?", "expected": expected}]
    return workspace(root, {"m": {"endpoint": server.url, "api_key_env": "DOOR"}}, cases)


@pytest.mark.parametrize("key", ["sk-1234", "q7zz", "marmot", "90210777"])
@pytest.mark.parametrize("reply", ["you sent Bearer {}", "the key is {}.", None])
def test_a_short_key_that_a_server_repeats_is_in_no_file(tmp_path, serve, monkeypatch, key, reply):
    server = serve(lambda _: reply.format(key) if reply else failure(400, f"bad key {key}"))

    run(keyed(tmp_path, server, monkeypatch, key))

    assert key.encode() not in stored(tmp_path)


@pytest.mark.parametrize(("key", "answer"), [("EMPTY", "EMPTY"), ("none", "none"), ("stop", "unstoppable")])
def test_a_placeholder_or_a_word_of_the_protocol_changes_no_answer(tmp_path, serve, monkeypatch, key, answer):
    assert run(keyed(tmp_path, serve(lambda _: answer), monkeypatch, key, answer)).cells[0].passed == 1


def test_a_key_that_may_be_the_answer_itself_gives_an_error_and_no_mark(tmp_path, serve, monkeypatch):
    (cell,) = run(keyed(tmp_path, serve(lambda _: "marmot"), monkeypatch, "marmot")).cells

    assert (cell.errors, cell.failed) == (1, 0)


def test_the_key_that_litellm_takes_from_the_environment_is_in_no_file(tmp_path, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-98zz")
    monkeypatch.setenv("OPENAI_BASE_URL", serve(lambda _: "it is sk-98zz").url)

    assert run(workspace(tmp_path, {"m": {"provider": "openai/gpt-4o-mini"}}, cases=1)).cells[0].failed == 1
    assert b"sk-98zz" not in stored(tmp_path)


def test_each_engine_has_a_key_of_its_own_in_no_command_line_or_file(tmp_path, weights, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "for-another-server")
    models = {"a": weights(), "b": weights()}

    report = run(workspace(tmp_path, models, cases=1))

    keys = {start["key"]: start["arguments"] for model in models.values() for start in starts(model)}
    assert [cell.passed for cell in report.cells] == [1, 1] and len(keys) == 2
    for key, arguments in keys.items():
        assert len(key) >= 32 and key not in " ".join(arguments) and key.encode() not in stored(tmp_path)


@pytest.mark.parametrize("was_there", [False, True])
def test_only_its_owner_can_open_the_store(tmp_path, serve, was_there):
    if was_there:
        (tmp_path / ".pact").mkdir(0o755)

    run(workspace(tmp_path, serve().url, cases=1))

    assert (tmp_path / ".pact").stat().st_mode & 0o777 == 0o700
