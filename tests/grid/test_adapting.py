"""Requests that are respelled for a server that refuses them, and further fields that the user adds to them."""

import pytest

from pact.harness.adaptations import adapted
from pact.harness.respelling import restore_tool_names
from pact.ir.families import Quirk
from pact_grid.tap.adapting import AdaptingRequest, ServerQuirks
from pact_grid.tap.faults import fault_for
from tests.support.commands import workspace
from tests.support.grids import records, run
from tests.support.model_server import echo, failure, question
from tests.support.scripts import calling
from tests.support.strict_servers import refusal_of, strict

CALL = {"id": "call_0", "function": {"name": "a.b", "arguments": "{}"}, "extra_content": {"signed": "s"}}
TURNS = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Well?"},
    {"role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_0", "content": "Done."},
]
EVERYTHING = {"messages": TURNS, "temperature": 0, "max_tokens": 9, "tools": [{"function": {"name": "a.b"}}]}
OFF = {"chat_template_kwargs": {"enable_thinking": False}}


def last_words(request):
    return question(request).rpartition("\n")[2]


def adapted_after(said, status=400, request=EVERYTHING, times=1):
    sending = AdaptingRequest(request, ServerQuirks(()), [0])
    for _ in range(times):
        sending.adapt_to(fault_for(status, said, {}))
    sending.spell()
    return sending.answered()


@pytest.mark.parametrize(
    ("quirk", "said"),
    [
        ("max_completion_tokens", "Unsupported parameter: 'max_tokens' is not supported with this model."),
        ("max_completion_tokens", "This model takes max_completion_tokens in place of max_tokens"),
        ("no_temperature", "Unsupported value: 'temperature' does not support 0 with this model."),
        ("no_temperature", "`temperature` may only be set to 1 when thinking is enabled."),
        ("no_temperature", "`temperature` is deprecated for this model."),
        ("no_temperature", "Invalid params: temperature must be in range (0, +inf)"),
        ("no_system_role", "Unsupported value: 'messages[0].role' does not support 'system' with this model."),
        ("no_system_role", "Developer instruction is not enabled for models/gemma"),
        ("no_system_role", "This model doesn't support system messages."),
        ("no_system_role", "Conversation roles must alternate user/assistant/user/assistant/..."),
        ("plain_tool_names", "tools.0.custom.name: String should match pattern '^[a-zA-Z0-9_-]{1,128}$'"),
        ("plain_tool_names", "Invalid 'tools[43].function.name': string too long."),
        ("plain_tool_names", "function_declarations[4].name: Invalid function name. Must start with a letter"),
        ("short_call_ids", "Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9."),
        ("short_call_ids", "Tool call IDs should be alphanumeric strings with length 9!"),
        ("short_call_ids", "Invalid 'messages[2].tool_calls[0].id': string too long."),
        ("no_reasoning_back", "property 'messages.1.assistant.reasoning_content' is unsupported"),
        ("no_reasoning_back", '{"type":"extra_forbidden","loc":["body","messages",2,"assistant","reasoning_content"]}'),
        ("no_signatures_back", "Unknown name 'extra_content' at messages[2].tool_calls[0]"),
    ],
)
def test_each_wording_of_a_refusal_leads_to_its_own_adaptation(quirk, said):
    assert adapted_after(said) == (quirk,)


@pytest.mark.parametrize(
    "said",
    [
        "'max_tokens' or 'max_completion_tokens' is too large: 9000.",
        "max_tokens must be at most 8",
        "An unknown error occurred in the system.",
        "Function call is missing a thought_signature.",
        "Unsupported parameter: 'reasoning_effort'",
        "This model's maximum context length is 4096 tokens.",
    ],
)
def test_another_refusal_changes_nothing(said):
    assert adapted_after(said) == ()


def test_a_templates_error_counts_once_it_repeats_and_no_limit_on_the_rate_does():
    assert adapted_after("System role not supported", 500) == ()
    assert adapted_after("System role not supported", 500, times=2) == ("no_system_role",)
    assert adapted_after("System role not supported", 429, times=2) == ()


@pytest.mark.parametrize(
    "said",
    [
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
        "Missing `reasoning_content` field in the assistant message at message index 4.",
        "messages with tool_calls must include reasoning_content",
    ],
)
def test_reasoning_that_is_demanded_is_filled_in_only_where_there_is_none(said):
    without = [{name: value for name, value in turn.items() if name != "reasoning_content"} for turn in TURNS]

    assert (adapted_after(said), adapted_after(said, request={"messages": without})) == ((), ("blank_reasoning",))


def test_an_apps_newer_name_for_the_limit_is_changed_back_for_a_server_that_lacks_it():
    request = {"messages": TURNS, "max_completion_tokens": 9}

    assert adapted_after("Unrecognized request argument: max_completion_tokens", request=request) == ("max_tokens",)


def test_a_request_with_every_adaptation_keeps_its_meaning():
    sent, _ = adapted(EVERYTHING, set(Quirk) - {Quirk.NO_TOOLS}, [0])

    user, assistant, result = sent["messages"]
    assert refusal_of(sent) is None and sent["max_completion_tokens"] == 9
    assert user == {"role": "user", "content": "Be brief.\n\nWell?"}
    call = {"id": result["tool_call_id"], "function": {"name": "a_b", "arguments": "{}"}}
    assert assistant == {"role": "assistant", "content": "", "tool_calls": [call]}


def test_instructions_go_before_an_image():
    image = {"type": "image_url", "image_url": {"url": "data:"}}
    request = {"messages": [TURNS[0], {"role": "user", "content": [image]}]}

    (user,) = adapted(request, [Quirk.NO_SYSTEM_ROLE], ())[0]["messages"]

    assert user["content"] == [{"type": "text", "text": "Be brief."}, image]


def test_names_that_are_too_long_or_would_collide_stay_apart_and_come_back_as_they_were():
    names = ["a_b", "a.b", "a/b", "x" * 70 + "1", "x" * 70 + "2", "3d", "größe"]
    request = {"messages": TURNS[1:2], "tools": [{"function": {"name": name}} for name in names]}

    sent, _ = adapted(request | {"tool_choice": request["tools"][1]}, [Quirk.PLAIN_TOOL_NAMES], ())
    plain = [tool["function"]["name"] for tool in sent["tools"]]
    restore_tool_names(request, reply := calling(*((name, {}) for name in plain)))

    assert refusal_of(sent) is None and len(set(plain)) == len(names) and plain[0] == "a_b"
    assert sent["tool_choice"] == sent["tools"][1]
    assert [call["function"]["name"] for call in reply["choices"][0]["message"]["tool_calls"]] == names


def test_a_run_adapts_once_says_so_also_when_reused_and_verifies(tmp_path, serve, command):
    server = serve(strict(last_words))
    model = {"endpoint": server.url, "limits": {"concurrency": 2}}
    workspace(tmp_path, {"m": model}, 20, {"settings": {"max_tokens": 50}})

    first, refused = command("grid", "run", "--ray", "off", "--json"), [*filter(refusal_of, server.requests)]
    again = command("grid", "run", "--ray", "off")

    quirks = ["max_completion_tokens", "no_system_role", "no_temperature"]
    assert (first.cell["passed"], first.cell["adapted"]) == (20, {"m": quirks})
    assert len(server.requests) - len(refused) >= 20 and first.json["model_calls"] <= 20 + 2 * len(quirks)
    assert "20 answers reused" in again.out and "no temperature sent, so answers may vary" in again.out
    assert f"`quirks: [{', '.join(quirks)}]`" in again.out
    assert {tuple(sorted(call["adapted"])) for each in records(tmp_path) for call in each["calls"]} == {tuple(quirks)}
    assert "Repeat it.\n\ncase 3" in [turn["content"] for each in server.requests for turn in each["messages"]]
    command("keygen", "-o", tmp_path / "key")
    command("seal", "--key", tmp_path / "key")
    assert command("verify", "--trust", tmp_path / "key.pub", "--json").json["adoption"] == "trusted"


def test_quirks_in_the_catalogue_hold_from_the_first_request(tmp_path, serve):
    server = serve(strict(last_words))
    model = {"endpoint": server.url, "family": "openai-reasoning", "quirks": ["no_system_role"]}

    report = run(workspace(tmp_path, {"m": model}, 3, {"settings": {"max_tokens": 50}}))

    assert (report.cells[0].passed, len(server.requests), report.warnings) == (3, 3, ())
    assert len(report.cells[0].adapted["m"]) == 3


def test_a_cap_that_a_budget_needs_is_renamed_too(tmp_path, serve):
    server = serve(strict(last_words))
    model = {"endpoint": server.url, "cost": {"input": 1, "output": 1}}

    assert run(workspace(tmp_path, {"m": model}, 1), max_cost=1).cells[0].passed == 1
    assert server.requests[-1]["max_completion_tokens"] > 0


def test_a_written_temperature_is_never_left_out_nor_answered_by_a_run_that_went_without(tmp_path, serve):
    server = serve(strict(last_words))
    model = {"m": {"endpoint": server.url, "quirks": ["no_temperature"]}}
    assert run(workspace(tmp_path, model, 1)).cells[0].passed == 1

    (cell,) = run(workspace(tmp_path, model, 1, {"settings": {"temperature": 0}})).cells

    assert (cell.errors, cell.reused) == (1, 0)
    assert "refuses `temperature: 0.0` in the agent's `settings`; change it, or write `null`" in cell.error_causes[0]
    assert "only 1 is allowed" in cell.error_causes[0]


def test_any_other_refused_setting_is_an_error_that_names_it(tmp_path, serve):
    server = serve(lambda _: failure(400, "Unsupported parameter: 'top_p' is not supported with this model."))

    (cell,) = run(workspace(tmp_path, server.url, 1, {"settings": {"top_p": 0.5}})).cells

    assert "refuses `top_p: 0.5` in the agent's `settings`" in cell.error_causes[0] and len(server.requests) == 1


def test_a_temperature_that_is_refused_only_while_reasoning_is_kept_otherwise(tmp_path, serve):
    def script(request):
        refuses = "reasoning_effort" in request and "temperature" in request
        return failure(400, "`temperature` may only be set to 1 when thinking is enabled") if refuses else echo(request)

    model = {"endpoint": serve(script).url, "limits": {"concurrency": 1}}
    variants = {
        name: {"settings": settings} for name, settings in (("a", {"reasoning_effort": "low"}), ("b", {"seed": 1}))
    }

    report = run(workspace(tmp_path, {"m": model}, 3, {"variants": variants}))

    assert {cell.variant: cell.adapted for cell in report.cells} == {
        "base": {},
        "a": {"m": ("no_temperature",)},
        "b": {},
    }


def test_nothing_is_learnt_from_a_refusal_that_another_spelling_does_not_mend(tmp_path, serve):
    server = serve(lambda r: failure(400, "temperature is not allowed as a topic") if "0" in question(r) else echo(r))

    (cell,) = run(workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"concurrency": 1}}}, 5)).cells

    assert cell.adapted == {} and cell.passed == 4
    assert all("temperature" in each for each in server.requests if "0" not in question(each))


def test_a_judges_requests_are_adapted_too(tmp_path, serve):
    judge = serve(strict(lambda _: '{"reason": "Fine.", "meets": true}'))
    suite = {"checks": [{"metric": "rubric", "criteria": "It is polite.", "judge": "j"}]}
    workspace(tmp_path, {"m": serve().url, "j": judge.url}, 1, suite=suite, matrix={})

    (cell,) = run(tmp_path).cells

    assert (cell.passed, cell.adapted) == (1, {"j": ("max_completion_tokens", "no_system_role", "no_temperature")})


@pytest.mark.parametrize("name", ["o3-mini", "gpt-4o-search-preview"])
def test_a_provider_that_litellm_knows_to_take_no_temperature_runs_without_the_default(
    tmp_path, serve, monkeypatch, name
):
    server = serve(
        lambda r: failure(400, "Model incompatible: temperature is not supported") if "temperature" in r else echo(r)
    )
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "scripted-key-1234")

    (cell,) = run(workspace(tmp_path, {"m": {"provider": f"openai/{name}"}}, 1)).cells

    assert (cell.passed, cell.adapted) == (1, {"m": ("no_temperature",)})


@pytest.mark.parametrize("source", ["endpoint", "provider"])
def test_further_fields_reach_the_server_and_are_part_of_the_key(tmp_path, serve, monkeypatch, source):
    server, elsewhere = serve(), serve()
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", server.url)
    monkeypatch.setenv("HOSTED_VLLM_API_KEY", "scripted-key-1234")
    model = {source: server.url if source == "endpoint" else "hosted_vllm/m"}
    own = {"top_k": 5, "api_base": elsewhere.url, "mock_response": "made up"}

    def sent(of_model, of_agent):
        agent = {"settings": {"extra_body": of_agent}}
        (cell,) = run(workspace(tmp_path, {"m": model | {"extra_body": of_model}}, 1, agent)).cells
        assert (cell.passed, cell.reused) == (1, 0)
        return {name: server.requests[-1].get(name) for name in ("top_k", "chat_template_kwargs", "extra_body")}

    assert sent({"top_k": 1}, {}) == {"top_k": 1, "chat_template_kwargs": None, "extra_body": None}
    assert sent(OFF | {"top_k": 1}, {}) == OFF | {"top_k": 1, "extra_body": None}
    assert sent(OFF | {"top_k": 1}, own) == OFF | {"top_k": 5, "extra_body": None}
    assert not elsewhere.requests


def test_further_fields_can_be_set_by_a_flag(tmp_path, serve, command):
    server = serve()
    workspace(tmp_path, server.url, 1, {"settings": {"extra_body": {"logit_bias": {50256: -100}}}})

    command("grid", "run", "--ray", "off")
    command("grid", "run", "--ray", "off", "--set", 'extra_body={"top_k": 3}')

    assert [(each.get("logit_bias"), each.get("top_k")) for each in server.requests] == [
        ({"50256": -100}, None),
        (None, 3),
    ]


@pytest.mark.parametrize("name", ["model", "messages", "tools", "stream", "temperature", "api_key"])
def test_further_fields_cannot_replace_what_a_run_sets(tmp_path, command, name):
    model = {"endpoint": "http://127.0.0.1:9/v1", "extra_body": {name: 1}}
    workspace(tmp_path, {"m": model}, 1, {"settings": {"extra_body": {name: 1}}})

    done = command("check")

    assert done.code == 2 and done.err.count(f"`extra_body` cannot set `{name}`") == 2
    assert "models/catalog.yaml:" in done.err and "agents/bot/agent.yaml:" in done.err
