"""promptfoo: a config, or a file of tests alone.

A test comes with the assertions that can be carried. If it loses some, its case lists their kinds as `unchecked`, and
may pass here though it fails in promptfoo. If no assertion is left that could fail, the test is left out of the suite.
Either way, what is missing is preserved under `x-promptfoo` with the reason in the report, and the suite gets a
`caveat` that every plan, report and lock repeats.

Each module of this package gives the mapping of its part. `evaluateOptions.repeat` becomes `repeats`. With no config, a
case's input is its `prompt` variable, or its only one; or else `name: value` lines, less the variables that some
assertion reads or that are named like an answer.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

from pact.evals.assertions import ASSERTIONS
from pact.evals.rubric_check import CRITERIA
from pact.exchange.importer import Draft, Given, portable_name
from pact.exchange.source import Part
from pact.ir.agent import BASE, RAW
from pact.portable import unused
from pact_adapters.importers.case_files import write_cases
from pact_adapters.importers.models import leave_open
from pact_adapters.importers.promptfoo.assertions import SAYS_SOMETHING
from pact_adapters.importers.promptfoo.cases import UNCHECKED, PromptfooCases
from pact_adapters.importers.promptfoo.files import ConfigFiles, Unmappable
from pact_adapters.importers.promptfoo.layers import EXPECTED
from pact_adapters.importers.promptfoo.prompts import PromptfooPrompt, names_of_input, read_prompts
from pact_adapters.importers.promptfoo.providers import (
    PromptfooProvider,
    body_of,
    entries_of,
    only_variable_sent,
    read_provider,
)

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
        raise files.root.refusal(f"has no test that can be imported{why}", "docs/exchange.md lists what is carried")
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
    if sent := only_variable_sent(entries):
        prompts = [PromptfooPrompt(f"{{{{{sent}}}}}", sent)]
        root["prompts"].explain(f"the providers are sent the variable `{sent}`, and no prompt")
    else:
        prompts = read_prompts(root["prompts"], files, draft.notes)
    hidden = [body_of(entry)[1]["config"]["showThinking"].value is False for entry in entries]
    cases = PromptfooCases(files, prompts, grades_reasoning=not (hidden and all(hidden)))
    cases.read_config(_bar(root, entries) if prompts else "no prompt could be imported")
    inputs = set() if cases.has_chats or any(prompt.is_chat for prompt in prompts) else names_of_input(prompts)
    providers = [each for entry in entries if (each := _provider(entry, root, draft, inputs))]
    # The agent itself is a model's if there is one, so that its other variants stay comparable with it.
    providers.sort(key=lambda provider: bool(provider.remote))
    if not providers:
        draft.notes.append("No provider became a model: give the agent a `model`, or run it with `--model`.")
    given = {number for number, prompt in enumerate(prompts) if any(each.takes(prompt.name) for each in providers)}
    for number in set(range(len(prompts))) - given if given else ():
        draft.notes.append(f"The prompt `{prompts[number].name}` is left out: no imported provider is given it.")
    # Prompts that differ only in their system message have the same cases, and so are variants of one agent.
    alike: dict[str, list[tuple[PromptfooPrompt, str]]] = {}
    for (number, system), rows in cases.by_agent().items():
        if number in given or not given:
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


def _provider(entry: Part, root: Part, draft: Draft, inputs: set[str]) -> PromptfooProvider | None:
    try:
        provider = read_provider(entry, root["env"], draft, inputs)
    except Unmappable as why:
        entry.explain(f"this provider is left out: {why}")
        draft.notes.append(f"The provider at {entry.where} is left out: {why}.")
        return None
    if provider.remote:
        return provider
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
    pairs = [(each, provider) for each, provider in product(systems, providers) if provider.takes(each[0].name)]
    for number, ((prompt, system), provider) in enumerate(pairs or product(systems, no_provider)):
        strategy: dict[str, Any] = {"instructions": system} if system or "instructions" in agent else {}
        if provider and provider.remote:
            strategy = {"remote": provider.remote}
        elif provider:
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
            if "remote" not in agent:
                leave_open(agent)
        for part in provider.parts if provider else ():
            if number or part.keys[-1] != "label":
                part.take(
                    at if part.keys[-1] == "label" else f"{at}/{'remote' if 'remote' in strategy else 'settings'}"
                )
    return agent


def _suite(draft: Draft, name: str, rows: list[dict[str, Any]], cases: PromptfooCases) -> None:
    # promptfoo grades a model's reasoning with its answer, so what a test forbids must not be in there either.
    forbids = cases.grades_reasoning and '"negate"' in json.dumps(rows)
    suite: dict[str, Any] = {"checks": [{"metric": ASSERTIONS, "reasoning": True} if forbids else ASSERTIONS]}
    if caveat := " ".join(_caveats(draft, rows, cases)):
        suite["caveat"] = caveat
    root = cases.files.root
    if (repeat := root["commandLineOptions"]["repeat"] or root["evaluateOptions"]["repeat"]).is_a(int):
        suite["repeats"] = repeat.take(f"/evals/{name}/repeats")
    if any(row[CRITERIA] for row in rows):
        grader = root["commandLineOptions"]["grader"] or (cases.default and cases.default["options"]["provider"])
        judge = _provider(grader, root, draft, set()) if grader else None
        suite["checks"].append({"metric": "rubric"} | ({"judge": judge.model} if judge else {}))
        draft.notes += [] if judge else ["`llm-rubric` needs a judge: set `models.judge`, or run with `--judge`."]
    else:
        rows = [{key: value for key, value in row.items() if key != CRITERIA} for row in rows]
    if idle := sum(row[ASSERTIONS] == [SAYS_SOMETHING] for row in rows):
        draft.notes.append(
            f"{idle} of the {len(rows)} cases of `{name}` assert nothing: any text passes, as in promptfoo."
        )
    write_cases(draft, name, suite, rows)


def _caveats(draft: Draft, rows: list[dict[str, Any]], cases: PromptfooCases) -> Iterator[str]:
    if cases.left_out or cases.unread:
        yield "Imported from promptfoo, but not all of its tests: the others are under `x-promptfoo`."
    if partial := [row[UNCHECKED] for row in rows if UNCHECKED in row]:
        kinds = ", ".join(f"`{kind}`" for kind in sorted({kind for each in partial for kind in each}))
        yield f"{len(partial):,} of its {len(rows):,} cases lack assertions that they have in promptfoo ({kinds}),"
        yield "so a case may pass here that fails there."
    if any(source.restrictions for source in draft.sources):
        yield "Some of its providers' settings in promptfoo are not sent, so the answers may differ."


def _account(cases: PromptfooCases, draft: Draft) -> None:
    draft.notes[:0] = cases.unread
    for part in cases.used:
        part.settle("mapped", to=f"/evals/{draft.name}/cases")
    if cases.lost:
        outcome = f"Each such case lists them as `{UNCHECKED}`, and is graded on its other assertions"
        draft.notes.insert(0, f"Some assertions are not checked: {_commonest(cases.lost)}. {outcome}.")
    if left_out := cases.left_out.total():
        reasons = _commonest(cases.left_out)
        outcome = "A verdict says nothing of them" if cases.rendered else "So there is no suite"
        draft.notes.insert(0, f"{left_out} of {cases.tests} tests are left out: {reasons}. {outcome}.")


def _commonest(reasons: Counter[str]) -> str:
    return "; ".join(f"{why} ({count})" for why, count in reasons.most_common(_REASONS_SHOWN))


def _unique(wanted: str, taken: Iterable[str]) -> str:
    return unused(portable_name(wanted, "variant"), taken)
