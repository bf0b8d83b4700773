"""promptfoo: a config, or a file of tests alone."""

import json
import re
from collections.abc import Iterable
from itertools import product
from typing import Any

from pact.evals.assertions import ASSERTIONS
from pact.evals.rubric_check import CRITERIA
from pact.exchange.importer import Draft, Given, portable_name, unused
from pact.exchange.source import Part
from pact.ir.agent import BASE, RAW
from pact_adapters.importers.case_files import write_cases
from pact_adapters.importers.models import leave_open
from pact_adapters.importers.promptfoo.assertions import SAYS_SOMETHING
from pact_adapters.importers.promptfoo.cases import PromptfooCases
from pact_adapters.importers.promptfoo.files import ConfigFiles, Unmappable
from pact_adapters.importers.promptfoo.layers import EXPECTED
from pact_adapters.importers.promptfoo.prompts import PromptfooPrompt, read_prompts
from pact_adapters.importers.promptfoo.providers import PromptfooProvider, body_of, entries_of, read_provider

_REASONS_SHOWN = 5
_CHANGE_THE_ANSWER = ("response_format", "tools", "functions", "mcp", "guardrailIdentifier")


class PromptfooImporter:
    """The format `promptfoo`: reads tests as suites, and a config's prompts and providers as agents."""

    def recognises(self, given: Given) -> bool:
        root = given.look()
        if root.is_a(list):
            return any(row["assert"] or any(str(key).startswith(EXPECTED) for key in row.names()) for row in root)
        return (
            sum(bool(root[key]) for key in ("prompts", "providers", "targets", "tests", "defaultTest", "redteam")) > 1
        )

    def read(self, given: Given, draft: Draft) -> None:
        files = ConfigFiles(given, draft)
        if files.root.is_a(list):
            _tests_alone(files, draft)
        else:
            _config(files, draft)
        kind = "evals" if "evals" in draft.workspace else "agents"
        for source in draft.sources:
            draft.home(source.root, kind, draft.name)
        draft.notes[:] = dict.fromkeys(draft.notes)


def _tests_alone(files: ConfigFiles, draft: Draft) -> None:
    cases = PromptfooCases(files, None)
    for test in files.root:
        cases.add([test])
    if not cases.rendered:
        why = f": {cases.left_out.most_common(1)[0][0]}" if cases.left_out else ""
        raise files.root.refusal(f"has no test that can be imported{why}", "docs/formats/evals.md lists what is mapped")
    _suite(draft, draft.name, cases.rendered[0, ""], cases)
    _account(cases, draft)
    draft.notes.append(
        "The tests came with no prompt, so a case's input is made of its variables. Import the config to have its"
        f" prompts, or name `{draft.name}` in an agent's `contract.evals`."
    )


def _config(files: ConfigFiles, draft: Draft) -> None:
    root = files.root
    if not any(key in ("prompts", "tests", "providers", "targets") for key, _ in root.items()):
        raise root.refusal("has no `prompts`, `providers` or `tests`", "name a promptfoo config, or its file of tests")
    if root["basePath"]:
        raise root["basePath"].refusal("is not followed", "remove it, and put the config in that folder")
    entries = list(entries_of(root["providers"] or root["targets"], files))
    providers = [each for entry in entries if (each := _provider(entry, root, draft))]
    prompts = read_prompts(root["prompts"], files, draft.notes)
    hidden = [body_of(entry)[1]["config"]["showThinking"].value is False for entry in entries]
    cases = PromptfooCases(files, prompts, grades_reasoning=not (hidden and all(hidden)))
    cases.read_config(_bar(root, entries) if prompts else "no prompt could be imported")
    if not providers:
        draft.notes.append("No provider became a model: give the agent a `model`, or run it with `--model`.")
    # Prompts that differ only in their system message have the same cases, and so are variants of one agent.
    alike: dict[str, list[tuple[PromptfooPrompt, str]]] = {}
    for (number, system), rows in cases.rendered.items():
        alike.setdefault(json.dumps(rows), []).append((prompts[number], system))
    for written, systems in alike.items():
        agents = draft.workspace.get("agents", ())
        name = _unique(f"{draft.name}-{systems[0][0].name}" if agents else draft.name, agents)
        _agent(draft, name, systems, providers)["contract"] = {"evals": [name]}
        _suite(draft, name, json.loads(written), cases)
        for part in (part for prompt, _ in systems for part in prompt.parts):
            part.take(f"/evals/{name}/cases")
    if not alike:
        _agent(draft, draft.name, [(PromptfooPrompt("", ""), "")], providers)
        root["prompts"].explain("prompts are filled in as cases, and no test became one")
    if len(alike) > 1:
        draft.notes.append(f"The prompts fill in differently, so there are {len(alike)} agents, each with its suite.")
    if description := root["description"].take_text(f"/agents/{draft.name}/description"):
        draft.workspace["agents"][draft.name]["description"] = description
    _account(cases, draft)


def _bar(root: Part, providers: list[Part]) -> str | None:
    """Why no test can be graded as promptfoo would."""
    if root["extensions"].value:
        return "`extensions` may change any test, and an import runs no code"
    if redefined := re.search(
        r"\b(trim|upper|lower|dump|safe|length|join|default)\b", " ".join(dict(root["nunjucksFilters"].items()))
    ):
        return f"`nunjucksFilters` replaces the filter `{redefined[0]}`"
    if switch := next((key for key, _ in root["env"].items() if key.startswith("PROMPTFOO_")), None):
        return f"`{switch}` may change how promptfoo reads any test"
    if providers and all(body_of(entry)[1]["transform"] for entry in providers):
        return "its assertions are about what the provider's `transform` makes of an answer"
    return None


def _provider(entry: Part, root: Part, draft: Draft) -> PromptfooProvider | None:
    try:
        provider = read_provider(entry, root["env"], draft)
    except Unmappable as why:
        entry.explain(f"this provider is left out: {why}")
        draft.notes.append(f"The provider at {entry.where} is left out: {why}.")
        return None
    config = body_of(entry)[1]["config"]
    for key in _CHANGE_THE_ANSWER:
        config[key].restricts("it would not be sent, so the tests would grade other answers than promptfoo does")
    if unsent := [key for key, part in config.items() if part.keys in part.source.reasons]:
        draft.notes.append(f"`{provider.model}` is called without {', '.join(f'`{key}`' for key in unsent)}.")
    return provider


def _agent(
    draft: Draft, name: str, systems: list[tuple[PromptfooPrompt, str]], providers: list[PromptfooProvider]
) -> dict[str, Any]:
    """Adds an agent: the first prompt on the first provider is the agent itself, and each other pair a variant."""
    agent: dict[str, Any] = draft.workspace.setdefault("agents", {}).setdefault(name, {})
    no_provider: list[PromptfooProvider | None] = [None]
    for number, ((prompt, system), provider) in enumerate(product(systems, [*providers] or no_provider)):
        strategy: dict[str, Any] = {"instructions": system} if system or "instructions" in agent else {}
        if provider:
            strategy |= {
                "model": provider.model,
                "settings": dict.fromkeys(agent.get("settings", ())) | provider.settings,
            }
        at = f"/agents/{name}"
        if number:
            words = [prompt.name] if len(systems) > 1 else []
            words += [provider.name] if provider and len(providers) > 1 else []
            variant = _unique("-".join(words), [BASE, RAW, *agent.setdefault("variants", {})])
            agent["variants"][variant], at = strategy, f"{at}/variants/{variant}"
        else:
            agent |= strategy
            leave_open(agent)
        for part in provider.parts if provider else ():
            if number or part.keys[-1] != "label":
                part.take(at if part.keys[-1] == "label" else f"{at}/settings")
    return agent


def _suite(draft: Draft, name: str, rows: list[dict[str, Any]], cases: PromptfooCases) -> None:
    # promptfoo grades a model's reasoning with its answer, so what a test forbids must not be in there either.
    forbids = cases.grades_reasoning and '"negate"' in json.dumps(rows)
    suite: dict[str, Any] = {"checks": [{"metric": ASSERTIONS, "reasoning": True} if forbids else ASSERTIONS]}
    if cases.left_out or cases.unread:
        suite["caveat"] = "Imported from promptfoo, but not all of its tests: the others are under `x-promptfoo`."
    if any(source.restrictions for source in draft.sources):
        unsent = "Some of its providers' settings in promptfoo are not sent, so the answers may differ."
        suite["caveat"] = f"{suite.get('caveat', '')} {unsent}".strip()
    root = cases.files.root
    if (repeat := root["commandLineOptions"]["repeat"] or root["evaluateOptions"]["repeat"]).is_a(int):
        suite["repeats"] = repeat.take(f"/evals/{name}/repeats")
    if any(row[CRITERIA] for row in rows):
        grader = root["commandLineOptions"]["grader"] or (cases.default and cases.default["options"]["provider"])
        judge = _provider(grader, root, draft) if grader else None
        suite["checks"].append({"metric": "rubric"} | ({"judge": judge.model} if judge else {}))
        draft.notes += [] if judge else ["`llm-rubric` needs a judge: set `models.judge`, or run with `--judge`."]
    else:
        rows = [{key: value for key, value in row.items() if key != CRITERIA} for row in rows]
    if idle := sum(row[ASSERTIONS] == [SAYS_SOMETHING] for row in rows):
        draft.notes.append(
            f"{idle} of the {len(rows)} cases of `{name}` assert nothing: any text passes, as in promptfoo."
        )
    write_cases(draft, name, suite, rows)


def _account(cases: PromptfooCases, draft: Draft) -> None:
    draft.notes[:0] = cases.unread
    for part in cases.used:
        part.settle("mapped", to=f"/evals/{draft.name}/cases")
    if left_out := cases.left_out.total():
        reasons = "; ".join(f"{why} ({count})" for why, count in cases.left_out.most_common(_REASONS_SHOWN))
        outcome = "A verdict says nothing of them" if cases.rendered else "So there is no suite"
        draft.notes.insert(0, f"{left_out} of {cases.tests} tests are left out: {reasons}. {outcome}.")


def _unique(wanted: str, taken: Iterable[str]) -> str:
    return unused(portable_name(wanted, "variant"), taken)
