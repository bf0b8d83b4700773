"""Goose's agents and skills, and Claude Code's subagents."""

import json

import pytest
import yaml

from pact.errors import PactError
from pact_grid.exchange.importing import import_source
from pact_grid.workspaces import open_workspace
from tests.support.agent_files import SOURCES, agent_in, exported, graded, imported, paths
from tests.support.commands import write

SKILL = "---\nname: knots\ndescription: For knots.\n---\nTie a bowline.\n"


def markdown(body="Do it.", **fields):
    return f"---\n{yaml.safe_dump({'name': 'a', 'description': 'd'} | fields)}---\n{body}\n"


def front_matter(text):
    return yaml.safe_load(text.split("---\n")[1])


@pytest.mark.parametrize(
    ("path", "fields", "format"),
    [
        ("a.md", {}, "claude-subagent"),
        ("a.md", {"model": "sonnet"}, "claude-subagent"),
        ("a.md", {"name": "An Agent", "tools": "Read"}, "claude-subagent"),
        ("a.md", {"name": "An Agent"}, "goose-agent"),
        ("a.md", {"model": "gpt-4o"}, "goose-agent"),
        ("a.md", {"provider": "anthropic", "model": "claude-haiku-4-5"}, "goose-agent"),
        (".claude/agents/team/a.md", {"name": "An Agent"}, "claude-subagent"),
        (".agents/agents/a.md", {"tools": "Read"}, "goose-agent"),
        (".goose/agents/a.md", {}, "goose-agent"),
        (".claude/skills/a/SKILL.md", {"model": "sonnet"}, "goose-skill"),
        ("a.md", {"allowed-tools": "Read"}, "goose-skill"),
    ],
)
def test_exactly_one_format_claims_a_file(tmp_path, path, fields, format):
    assert imported(tmp_path, {path: markdown(**fields)}).format == format


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.md", "---\ntitle: A post\ndescription: d\n---\nText.", "no format that is known"),
        ("a.md", "# Notes\n", "no format that is known"),
        ("a.md", "---\nname: a\ntools: [Read\n---\nText.", "not valid YAML"),
        ("a.md", markdown(maxTurns=0), "max_steps"),
        ("SKILL.md", "Tie a bowline.", "no front matter"),
        ("SKILL.md", "---\nname: a\n---\nTie a bowline.", "no `description`"),
    ],
)
def test_other_markdown_is_refused(tmp_path, name, text, cause):
    with pytest.raises(PactError, match=cause):
        imported(tmp_path, {name: text})
    assert not (tmp_path / "dest").exists()


def test_a_subagent(tmp_path):
    report = import_source(str(SOURCES / "claude-subagent/reviewer.md"), tmp_path)
    agent = agent_in(tmp_path, "reviewer")
    assert agent["instructions"] == "You review changes. Name the worst fault first."
    assert (agent["settings"], agent["max_steps"]) == ({"reasoning_effort": "low"}, 10)
    assert open_workspace(tmp_path).catalog[agent["model"]].provider == "anthropic/claude-haiku-4-5"
    assert {name: tool["mcp"] for name, tool in agent["tools"].items()} == {
        "tracker": {"command": ["tracker-server", "--read-only"], "env": ["TRACKER_URL"], "only": ["get_issue"]},
        "wiki": {"url": "https://wiki.example.com/mcp", "api_key_env": "WIKI_KEY"},
    }
    assert "no counterpart" in paths(report.preserved)["/frontmatter/tools"]
    assert front_matter(exported(tmp_path, "goose-agent").text)["x-team"] == {"queue": "reviews"}


@pytest.mark.parametrize(
    "description", ['Use it on PR #12. Example: user: "look"', 'Use it.\n\n<example>\nuser: "look"\n</example>']
)
def test_front_matter_as_claude_code_writes_it(tmp_path, description):
    text = f"---\r\nname: a\r\ndescription: {description}\r\nmodel: opus\r\nmaxTurns: 2\r\n---\r\nDo it.\r\n"
    report = imported(tmp_path, {"a.md": text.encode("utf-16")})
    agent = agent_in(tmp_path / "dest", "a")
    assert (agent["description"], agent["instructions"], agent["max_steps"]) == (description, "Do it.", 4)
    assert "model" not in agent
    assert "version" in paths(report.preserved)["/frontmatter/model"]


@pytest.mark.parametrize(
    ("fields", "only"),
    [
        ({"tools": "mcp__db"}, []),
        ({"tools": ["mcp__db__get", "mcp__db__drop"], "disallowedTools": "mcp__db__drop"}, ["get"]),
        ({"tools": "Read, Grep"}, None),
        ({"disallowedTools": "mcp__*"}, None),
        ({"tools": "mcp__db__get", "disallowedTools": "mcp__db__*"}, None),
        ({"disallowedTools": "mcp__db2__drop, Bash"}, []),
    ],
)
def test_a_denied_tool_is_never_offered(tmp_path, fields, only):
    imported(tmp_path, {"a.md": markdown(mcpServers=[{"db": {"command": "db"}}], **fields)})
    tools = agent_in(tmp_path / "dest", "a").get("tools")
    assert (tools and tools["db"]["mcp"].get("only", [])) == only


def test_a_subagent_brings_its_projects_skills_and_servers(tmp_path):
    servers = {"db": {"command": "db", "env": {"DB_PASSWORD": "hush"}}, "other": {"command": "other"}}
    files = {".claude/agents/a.md": markdown(skills=["knots", "gone", "../knots"], mcpServers=["db", "slack"])}
    files |= {".claude/skills/knots/SKILL.md": SKILL, ".mcp.json": json.dumps({"mcpServers": servers})}
    report = imported(tmp_path, files)
    agent = agent_in(tmp_path / "dest", "a")
    assert (agent["skills"], agent["tools"]) == (
        ["knots"],
        {"db": {"mcp": {"command": ["db"], "env": ["DB_PASSWORD"]}}},
    )
    assert "without gone, ../knots" in paths(report.preserved)["/frontmatter/skills"]
    assert "without this server" in paths(report.preserved)["/frontmatter/mcpServers/1"]
    assert list(paths(report.lost)) == [".mcp.json/mcpServers/db/env/DB_PASSWORD"]
    assert "skills/knots/SKILL.md/body" in paths(report.mapped)


def test_a_goose_agent_comes_back_as_it_was(tmp_path):
    source = SOURCES / "goose-agent/proofreader.md"
    import_source(str(source), tmp_path)
    text, original = exported(tmp_path, "goose-agent").text, source.read_text()
    assert (front_matter(text), text.split("---\n")[2]) == (front_matter(original), original.split("---\n")[2])
    assert [model.provider for model in open_workspace(tmp_path).workspace.models.catalog.values()] == [
        "ollama_chat/qwen3:8b"
    ]


def test_an_agent_that_goose_desktop_shared(tmp_path):
    assert import_source(str(SOURCES / "goose-agent/namer.agent.json"), tmp_path).format == "goose-agent"
    assert agent_in(tmp_path, "namer")["instructions"] == "Suggest one short name."


def test_an_exported_agent_has_the_system_message_that_was_measured(tmp_path, serve):
    write(tmp_path, {"workspace.yaml": {"agents": {"a": {"instructions": "Help.", "skills": {"knots": SKILL}}}}})
    result = exported(tmp_path, "goose-agent")
    graded(tmp_path, "a", server := serve(), ["hi"])
    assert "bowline" in (system := server.requests[0]["messages"][0]["content"])
    assert (result.text.split("---\n")[2].strip(), result.report.lost) == (system, ())


def test_each_file_of_a_skill_has_its_fate(tmp_path):
    kept = {"notes/more.md": b"More.\r\n", "scripts/tie.py": b"print(1)\n", "knot.png": b"\x89PNG\0"}
    write(tmp_path, {"outside.txt": "Not the skill's.", "source/README.md": "Hi.", "source/.env": "KEY=1"})
    (tmp_path / "source/link.txt").symlink_to(tmp_path / "outside.txt")
    report = imported(tmp_path, {"SKILL.md": SKILL, **kept})
    assert "notes/more.md" in paths(report.mapped)
    assert paths(report.preserved).keys() == {"scripts/tie.py", "knot.png", "README.md"}
    assert paths(report.lost).keys() == {".env", "link.txt"}
    result = exported(tmp_path / "dest", "goose-skill")
    assert (result.text, result.files, result.report.lost) == (SKILL, kept, ())


def test_a_skill_in_a_crowded_folder_is_refused(tmp_path):
    with pytest.raises(PactError, match="1,000 files"):
        imported(tmp_path, {"SKILL.md": SKILL} | {f"{number}.txt": "" for number in range(1001)})


def test_a_skill_is_made_of_what_an_agent_has(tmp_path):
    agents = {
        "Knot_Bot": {"description": "For knots.", "instructions": "Tie.", "x-team": 1},
        "one": {"skills": {"knots": "---\ndescription: For knots.\n---\nTie.\n\n---\nPull."}, "x-team": 1},
        "two": {"skills": {"a": SKILL, "b": SKILL}},
        "bare": {"instructions": "Tie."},
    }
    write(tmp_path, {"workspace.yaml": {"agents": agents}})
    for agent, name in (("Knot_Bot", "knot-bot"), ("one", "knots")):
        text = exported(tmp_path, "goose-skill", agent).text
        assert front_matter(text) == {"name": name, "description": "For knots.", "x-team": 1}
    assert text.endswith("---\nTie.\n\n---\nPull.")
    for agent, cause in (("two", "2 skills"), ("bare", "nothing to make a skill of")):
        with pytest.raises(PactError, match=cause):
            exported(tmp_path, "goose-skill", agent)
