from tests.support.commands import write

SKILL = "---\ndescription: Use it.\n---\nThink.\n"
AGENTS = {
    "plain": ({}, set()),
    "tools": ({"tools": {"clock": {"canned": "noon"}}}, {"tools"}),
    "skills": ({"skills": {"s": SKILL}}, {"skills"}),
    "memory": ({"memory": {"notes": {"description": "Facts."}}}, {"memory"}),
    "retrievers": ({"retrievers": {"shop": {"documents": "We open at 9."}}}, {"retrievers"}),
    "guardrails": ({"guardrails": {"pin": {"at": "output", "when": "text contains 'PIN'"}}}, {"guardrails"}),
    "hooks": ({"hooks": {"quiet": {"at": "output", "replace": "{{ lower(text) }}"}}}, {"hooks"}),
    "structured": ({"contract": {"io": {"output": {"total": "number"}}}}, {"structured_output"}),
    "team": ({"pattern": "pipeline", "members": ["plain", "tools"]}, {"teams", "tools"}),
    "approvals": ({"tools": {"refund": {"canned": "done", "approval": True}}}, {"tools", "approvals"}),
    "code": ({"loop": "codeact"}, {"code"}),
    "streaming": ({"settings": {"stream": True}}, {"streaming"}),
    "media": ({"contract": {"io": {"media": ["image"]}}}, {"media"}),
}


def test_each_agent_is_listed_with_what_it_can_do_and_nothing_else(tmp_path, command):
    files = {f"agents/{name}.yaml": {"model": "smollm2-135m"} | fields for name, (fields, _) in AGENTS.items()}
    write(tmp_path / "shop", files | {"workspace.yaml": "name: shop"})

    found = command("discover", "--json").json

    assert found["broken"] == []
    listed = {agent["name"]: set(agent["capabilities"]) for agent in found["agents"]}
    assert listed == {name: expected for name, (_, expected) in AGENTS.items()}
