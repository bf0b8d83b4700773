import json

from tests.support.commands import workspace, write


def span(trace, text, code):
    said = {"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": text, "gen_ai.completion.0.content": text}
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in said.items()]
    return {"traceId": trace * 32, "spanId": "1" * 16, "attributes": attributes, "status": {"code": code}}


def test_one_command_promotes_the_failed_traces_redacted_by_the_workspaces_own_policy(tmp_path, serve, command):
    spans = [span("a", "All is well for C-111111.", 1), span("b", "C-222222 is a@example.org at 192.0.2.1", 2)]
    policy = {"redact": {"kinds": ["email"], "patterns": {"customer": r"C-\d{6}"}}}
    workspace(tmp_path, serve().url, policies=policy)
    write(tmp_path, {"traces.json": json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})})

    assert command("promote", "traces.json", "--failed").code == 0

    written = "".join(path.read_text() for path in (tmp_path / "evals").rglob("*.*"))
    assert "input: '[customer-1] is [email-1] at 192.0.2.1'" in written.replace('"', "'")
    assert [text for text in ("222222", "a@example.org", "All is well") if text in written] == []
