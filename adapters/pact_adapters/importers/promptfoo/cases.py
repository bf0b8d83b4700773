"""Tests as cases. A test is mapped for every prompt, with the assertions that can be carried, or is left out.

- `tests`, inline or in CSV, JSON, JSONL and YAML files; `defaultTest`; `scenarios`; `$ref` within a file → cases, at
  most 100,000. `description` or `name` is the `id`. Keys that promptfoo passes over are preserved.
- `vars`, with lists of texts, `file://` text and mentions of each other → a case for each combination, at most 10,000 a
  test.
- `options`: `prefix`, `suffix`, `disableVarExpansion`, `disableDefaultAsserts` → applied.
- CSV: `__expected…`, `__description`, `__prefix`, `__suffix`, `__threshold`, `__config:…:threshold` → the same as in
  YAML.

A test is left out for:

- an assertion that is not checked, or a judged one, under the test's own `threshold`;
- a construct that `templates` lacks, `env` among them; any other option, such as `transform`; or its own `provider`
  or `prompts`;
- a key that looks like a misspelt `assert` or `vars`;
- a variable that is code, media, a bare date or another test's answer;
- messages that have media, two of the user's in a row, or a system message after the first;
- `extensions`, or a `defaultTest` whose path is code or a template, which leave out every test.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from pact.evals.assertions import ASSERTIONS
from pact.evals.cases import TURNS
from pact.evals.rubric_check import CRITERIA
from pact.exchange.source import Part
from pact_adapters.importers.promptfoo.assertions import (
    SAYS_SOMETHING,
    AssertionTranslation,
    Losses,
    passes_by_saying_nothing,
)
from pact_adapters.importers.promptfoo.files import ConfigFiles, Unmappable
from pact_adapters.importers.promptfoo.layers import PromptfooLayer, read_layer, tests_in
from pact_adapters.importers.promptfoo.prompts import PromptfooPrompt
from pact_adapters.importers.promptfoo.templates import TemplateScope, dumped, shown
from pact_adapters.importers.promptfoo.variables import variable_sets

MAX_SYSTEM_MESSAGES = 20
"""Up to so many of one prompt have an agent and a suite each. More stay with their cases."""
UNCHECKED = "unchecked"
"""The column that lists the kinds of assertion that a case has lost."""
MAX_CASES = 100_000

_ASKED = ("input", "question", "query")
_ANSWER = re.compile(r"expect|answer|reference|ideal|truth|label|output|target|solution", re.IGNORECASE)

Rendered = dict[tuple[int, str], list[dict[str, Any]]]
"""Cases, by the prompt's number and the system message."""


@dataclass
class PromptfooCases:
    """Renders tests as cases, and counts those that are left out."""

    files: ConfigFiles
    prompts: list[PromptfooPrompt] | None
    """None for tests that came without a config."""
    grades_reasoning: bool = True
    """False where every provider has `showThinking: false`."""
    unread: list[str] = field(default_factory=list)
    """A note for each source of tests that is left out."""
    rendered: Rendered = field(default_factory=dict)
    used: list[Part] = field(default_factory=list)
    tests: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    lost: Counter[str] = field(default_factory=Counter)
    """Why assertions of tests that are kept could not be carried, with the count of those tests."""
    default: Part | None = None
    _stored: set[str] = field(default_factory=set)
    _ids: Counter[str] = field(default_factory=Counter)

    def read_config(self, barred: str | None) -> None:
        """Adds all of a config's tests. `barred` is a reason to leave out every one."""
        root = self.files.root
        self.default = root["defaultTest"]
        if self.default.is_a(str):
            try:
                name = self.files.existing(self.default.value, self.default)[0]
            except Unmappable as why:
                barred = barred or f"`defaultTest` is not read, since {why}"
            else:
                self.used.append(self.default)
                self.default = self.files.tree(name)
        tests = [[test] for test in tests_in(root["tests"], self.files, self.unread)]
        tests += self._scenarios(root["scenarios"])
        if not (root["tests"].value or root["scenarios"]):
            tests = [[replace(root["tests"], node=None)]]  # promptfoo then runs one empty test.
        self._stored = {str(part["options"]["storeOutputAs"].value) for test in tests for part in test} - {"None"}
        for test in tests:
            self.add(test, barred)

    def _scenarios(self, listed: Part) -> Iterator[list[Part]]:
        for scenario in tests_in(listed, self.files, self.unread):
            own = scenario["tests"]
            tests = list(tests_in(own, self.files, self.unread)) if own else [own]
            entries = list(tests_in(scenario["config"], self.files, self.unread))
            if len(entries) * len(tests) > MAX_CASES:
                raise scenario.refusal(f"gives over {MAX_CASES:,} tests", "split it")
            yield from ([entry, test] for entry in entries for test in tests)

    def add(self, parts: list[Part], barred: str | None = None) -> None:
        self.tests += 1
        try:
            if barred:
                raise Unmappable(barred)
            default = read_layer(self.default, self.files) if self.default else PromptfooLayer()
            rendered, used, lost = self._render(default, [read_layer(part, self.files) for part in parts])
        except Unmappable as why:
            self.left_out[str(why)] += 1
            for part in parts:
                part.explain(f"this test is left out of the suite: {why}")
            return
        self.used += used
        self.lost.update(dict.fromkeys(lost.values(), 1))
        for written, reason in lost.items():
            written.part.explain(f"this assertion is not checked: {reason}")
        for key, cases in rendered.items():
            self.rendered.setdefault(key, []).extend(cases)
        if sum(map(len, self.rendered.values())) > MAX_CASES:
            raise parts[-1].refusal(f"brings the cases to over {MAX_CASES:,}", "import the tests in several parts")

    def _render(self, default: PromptfooLayer, own: list[PromptfooLayer]) -> tuple[Rendered, list[Part], Losses]:
        layers = [default, *own]
        options = {key: value for layer in layers for key, value in layer.options.items()}
        alone = any(layer.options.get("disableDefaultAsserts") is True for layer in own)
        written = [each for layer in layers[alone:] for each in layer.assertions]
        variables = {name: part for layer in layers for name, part in layer.variables.items()}
        prefix, suffix = (shown(options.get(key) or default.options.get(key) or "") for key in ("prefix", "suffix"))
        used = [part for layer in layers[alone:] for part in layer.used]
        described = next((layer.description for layer in reversed(own) if layer.description), None)
        rendered: Rendered = {}
        lost: Losses = {}
        has_own_judge = "rubricPrompt" in options or options.get("provider") != default.options.get("provider")
        for combination in variable_sets(variables, self.files, not options.get("disableVarExpansion"), self._stored):
            scope = TemplateScope(combination.values)
            translation = AssertionTranslation(scope, self.files, used, has_own_judge)
            graded: dict[str, list[Any]] = {
                ASSERTIONS: translation.assertions(written, options.get("threshold")),
                CRITERIA: translation.criteria,
            }
            if not translation.criteria and passes_by_saying_nothing(graded[ASSERTIONS]):
                graded[ASSERTIONS].append(SAYS_SOMETHING)
            if translation.lost:
                graded[UNCHECKED] = sorted({written.fields["type"] for written in translation.lost})
                lost |= translation.lost
            if self.prompts is None:
                asked = [("", {"input": prefix + _input(scope, self._graded_by) + suffix})]
            else:
                asked = [prompt.render(scope, prefix, suffix) for prompt in self.prompts]
            named = self._named(described)
            for number, (system, fields) in enumerate(asked):
                rendered.setdefault((number, system), []).append(named | fields | graded)
            used += combination.used(scope)
        return rendered, [*used, *filter(None, [described])], lost

    @property
    def has_chats(self) -> bool:
        return any(system or TURNS in case for (_, system), cases in self.rendered.items() for case in cases)

    def by_agent(self) -> Rendered:
        """The cases by the instructions that they are run with. Too many system messages stay in their cases."""
        counts = Counter(number for number, _ in self.rendered)
        grouped: Rendered = {}
        for (number, system), cases in self.rendered.items():
            if counts[number] > MAX_SYSTEM_MESSAGES:
                first = [{"role": "system", "content": system}]
                system, cases = "", [case | {TURNS: [*first, *case.get(TURNS, ())]} for case in cases]
            grouped.setdefault((number, system), []).extend(cases)
        return grouped

    @cached_property
    def _graded_by(self) -> set[str]:
        """The variables that any test mentions. In a file of tests alone, only assertions do."""
        return set(re.findall(r"\w+", " ".join(re.findall(r"\{[{%]([^{}]*)", str(self.files.root.value)))))

    def _named(self, described: Part | None) -> dict[str, str]:
        name = given = " ".join((described.text() or "").split()) if described else ""
        if not name:
            return {}
        while self._ids[name]:
            self._ids[given] += 1
            name = f"{given} ({self._ids[given]})"
        self._ids[name] += 1
        return {"id": name}


def _input(scope: TemplateScope, graded_by: set[str]) -> str:
    """A case's input where there is no prompt: the variables, less those that would give the answer away."""
    names = ["prompt"] if "prompt" in scope.variables else [*scope.variables]
    if len(names) > 1:
        names = [name for name in names if name in _ASKED or not (name in graded_by or _ANSWER.search(name))]
    texts = {name: value if isinstance(value := scope.variables[name], str) else dumped(value) for name in names}
    if not any(text.strip() for text in texts.values()):
        raise Unmappable("no variable is left to be its input")
    scope.read |= {(name,) for name in names}
    return "\n".join(text if len(texts) == 1 else f"{name}: {text}" for name, text in texts.items())
