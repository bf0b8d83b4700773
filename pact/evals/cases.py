"""Cases. A suite's are spooled to a temporary file, so that memory does not grow with their text."""

import hashlib
import os
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import orjson

from pact.ir.media import content_type

SPLITS = ("train", "validation", "test")

TURNS = "turns"
TOOL_RESULTS = "tool_results"
MEDIA = "media"
"""Data URLs that come with the user's last message."""
APPROVALS = "approvals"
"""A yes or no for every question, a list of them in order, or either by the name of the tool or node."""
VARIABLES = "{{ variables }}"
"""The text of each of the agents' `variables`, by its name. No column that a check reads is called so."""
TOOLS = "tools"
"""The column of a case's own tools."""
CASE_TOOLS = "{{ tools }}"
"""Those tools, as the model is offered them. A check may read the column as it was written."""
USER_SCRIPT = "{{ user }}"
"""The column `user`: what a simulated user wants and knows. Without `turns`, the case's input only shows it."""
FIRST_STATE = "{{ state }}"
"""The column `state`: what the agent's environment is made of."""
EARLIER_EVENTS = "{{ earlier events }}"
"""In a conversation of `pact run`: the events that answered all of its `turns` but the last."""
CHOICES = "choices"
"""The texts of multiple choice, by the letters that the input shows them with. `expected` is then a letter."""
RIGHT_ANSWERS = "right_answers"
"""Further answers that are as right as `expected`."""
LABELLED_BY = "labelled_by"
"""The model that wrote `expected`, until a person has reviewed it."""
GIVEN_OUTPUT = "output"
"""An answer that comes with the case, for trying a judge on."""
GIVEN_LABEL = "label"
"""Whether that answer should pass."""
PROMOTED_FROM = "promoted_from"
"""The trial or trace that `pact promote` made the row from. Such a row waits until the checks can grade it."""


class Case(NamedTuple):
    """One input of a suite, with what is expected of the answer."""

    id: str
    key: str
    """The digest of what the agent is given, and which occurrence of it this is. It names the trial."""
    input: str
    expected: str = ""
    split: str = ""
    fields: dict[str, Any] = {}
    """Its `turns`, `tool_results` and `labelled_by`, and the columns that checks read."""
    columns: dict[str, str] = {}
    """Its row's other columns, for reports to be sliced by. They decide nothing, so no key or digest covers them."""

    @property
    def content(self) -> str:
        """Its `content_digest`, which its copies share."""
        return self.key.rpartition("-")[0]

    def line(self) -> bytes:
        # A JSON table's fractions come as a subclass of float, which orjson does not write by itself.
        return orjson.dumps({name: value for name, value in zip(self._fields, self, strict=True) if value}, float)


def content_digest(text: str, fields: dict[str, Any]) -> str:
    """The digest of all that the agent is given. A case's key starts with it."""
    given = text.encode()
    if TURNS in fields or TOOL_RESULTS in fields:
        given += b"\0" + orjson.dumps([fields.get(TURNS), fields.get(TOOL_RESULTS)])
    if MEDIA in fields or APPROVALS in fields:
        given += b"\1" + orjson.dumps([fields.get(MEDIA), fields.get(APPROVALS)])
    if VARIABLES in fields:
        given += b"\2" + orjson.dumps(fields[VARIABLES], option=orjson.OPT_SORT_KEYS)
    if CASE_TOOLS in fields:
        given += b"\3" + orjson.dumps(fields[CASE_TOOLS], float)
    if USER_SCRIPT in fields or FIRST_STATE in fields:
        given += b"\4" + orjson.dumps([fields.get(USER_SCRIPT), fields.get(FIRST_STATE)], float)
    return hashlib.sha256(given).hexdigest()[:24]


def turn_text(turn: Mapping[str, Any]) -> str:
    """One of a case's `turns`, as tables and judges show it."""
    functions = (call["function"] for call in turn.get("tool_calls", ()))
    calls = [f"assistant called {function['name']}({function['arguments']})" for function in functions]
    said = [f"{turn['role']}: {turn['content']}"] if turn["content"] or not calls else []
    return "\n".join(said + calls)


def user_texts(case: Case) -> list[str]:
    """What the user says in each of its `turns`. Empty for a case that has none."""
    return [turn["content"] for turn in case.fields.get(TURNS, ()) if turn["role"] == "user"]


def only_question(case: Case) -> str | None:
    """What the user asks, as an example would hold it: without system messages. None for a longer conversation."""
    if USER_SCRIPT in case.fields:
        return None
    if TURNS not in case.fields:
        return case.input
    said = [turn["content"] for turn in case.fields[TURNS] if turn["role"] != "system"]
    return said[0] if len(said) == 1 else None


def variables_text(case: Case) -> str:
    """The values of the variables, as a judge or a reflector is shown them."""
    return "\n".join(f"{name}: {value}" for name, value in case.fields.get(VARIABLES, {}).items())


def references(case: Case) -> list[str]:
    """All of its right answers, as a judge is shown them: a choice's letter has its text."""
    choices = listed if isinstance(listed := case.fields.get(CHOICES), dict) else {}
    answers = filter(None, (case.expected, *case.fields.get(RIGHT_ANSWERS, ())))
    return [f"{each}. {choices[each]}" if each in choices else each for each in answers]


def case_from(line: bytes) -> Case:
    return Case(**orjson.loads(line))


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, what was left to write is not wanted.
        file.close()


class Spool:
    """An append-only list of lines, kept in a temporary file and read by number."""

    def __init__(self) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)
        self._ends = array("Q", [0])
        self._flushed = 0

    def append(self, line: bytes) -> None:
        self._ends.append(self._ends[-1] + self._file.write(line))

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, number: int) -> bytes:
        start, end = self._ends[number], self._ends[number + 1]
        if end > self._flushed:
            self._file.flush()
            self._flushed = self._ends[-1]
        return os.pread(self._file.fileno(), end - start, start)


@dataclass
class _CaseSetStats:
    """What the builder has counted so far. `CaseSet` describes each figure."""

    has_splits: bool = False
    roles: set[str] = field(default_factory=set)
    ends_with_result: bool = False
    scripted: int = 0
    characters: int = 0
    model_labelled: int = 0
    labellers: set[str] = field(default_factory=set)
    canned_tools: set[str] = field(default_factory=set)
    own_tools: set[str] = field(default_factory=set)
    media: set[str] = field(default_factory=set)
    approved: set[str] = field(default_factory=set)
    waiting: list[str] = field(default_factory=list)


class CaseSet:
    """A suite's cases. By position it holds those that are scored, in the order that every cell shares."""

    def __init__(self, spool: Spool, order: "array[int]", digest: str, facts: _CaseSetStats) -> None:
        self._spool = spool
        self.numbers = order
        """By position, each scored case's number among all that are written."""
        self.digest = digest
        self.has_splits = facts.has_splits
        self.has_turns = bool(facts.roles)
        self.roles = frozenset(facts.roles)
        """Those of its cases' `turns`."""
        self.ends_with_result = facts.ends_with_result
        """Whether the last of some case's `turns` is a tool's result."""
        self.scripted = facts.scripted
        """How many scored cases have a simulated user."""
        self.characters = facts.characters
        """The length of all scored inputs together, with their own tools and the values of their variables."""
        self.model_labelled = facts.model_labelled
        """How many scored cases have an `expected` that no person has reviewed."""
        self.labellers = tuple(sorted(facts.labellers))
        """The models that wrote those."""
        self.canned_tools = frozenset(facts.canned_tools)
        """The tools that some case has results for."""
        self.own_tools = frozenset(facts.own_tools)
        """Those that some case offers itself."""
        self.media = tuple(sorted(facts.media))
        """The content types that come with its cases."""
        self.approved = frozenset(facts.approved)
        """The tools and nodes that some case's `approvals` name."""
        self.waiting = tuple(facts.waiting)
        """For each promoted row that is no case yet, its place and what it lacks."""
        self.lock: Mapping[str, str] = {}
        """The split that each case was locked to, by its content's digest."""
        self.columns: frozenset[str] = frozenset()
        """The names of all columns of the rows that it was read from."""

    @property
    def total(self) -> int:
        return len(self._spool)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, position: int) -> bytes:
        return self._spool[self.numbers[position]]

    def as_written(self) -> Iterator[bytes]:
        """The line of every case of every split."""
        return (self._spool[number] for number in range(self.total))

    def every_case(self) -> Iterator[Case]:
        """Those of every split, as they were written."""
        return map(case_from, self.as_written())

    def scored_cases(self) -> Iterator[Case]:
        """Those that are scored, by position."""
        return (case_from(self._spool[number]) for number in self.numbers)


class CaseSetBuilder:
    """Collects cases one by one into a `CaseSet`."""

    def __init__(self) -> None:
        self._spool = Spool()
        self._hash = hashlib.sha256()
        self._occurrences: dict[int, int] = {}
        self._ids: set[str] = set()
        self._ranks = [array("Q") for _ in range(256)]
        """By their first byte, so that sorting never turns all of them into objects at once."""
        self._facts = _CaseSetStats()
        self.count = 0

    def hold_back(self, why: str) -> None:
        self._facts.waiting.append(why)

    def has_id(self, given_id: str) -> bool:
        return given_id in self._ids

    def add(
        self,
        text: str,
        expected: str = "",
        given_id: str = "",
        split: str = "",
        fields: dict[str, Any] | None = None,
        columns: dict[str, str] | None = None,
    ) -> Case:
        content = content_digest(text, fields := fields or {})
        short = int(content[:15], 16)
        occurrence = self._occurrences[short] = self._occurrences.get(short, 0) + 1
        key = f"{content}-{occurrence}"
        if given_id:
            self._ids.add(given_id)
        self.restore(case := Case(given_id or key[:15] + key[24:], key, text, expected, split, fields, columns or {}))
        return case

    def restore(self, case: Case) -> None:
        """Adds a case that has its key and id already. It keeps 16 bytes of each, where `add` keeps over 100."""
        if case.split in ("", "test"):
            # The shared order is a shuffle by digest: seeded by the cases themselves, blind to the
            # file's order, and unmoved by a new row. The low bits carry the case's number.
            rank = hashlib.sha256(case.key.encode()).digest()[:5]
            self._ranks[rank[0]].append(int.from_bytes(rank) << 24 | self.count)
            self._facts.characters += len(case.input)
            self._facts.scripted += USER_SCRIPT in case.fields
            if VARIABLES in case.fields:
                self._facts.characters += sum(map(len, case.fields[VARIABLES].values()))
            if CASE_TOOLS in case.fields:
                self._facts.characters += len(orjson.dumps(case.fields[CASE_TOOLS], float))
            if LABELLED_BY in case.fields:
                self._facts.model_labelled += 1
                self._facts.labellers.add(str(case.fields[LABELLED_BY]))
        self._facts.has_splits |= bool(case.split)
        if fields := case.fields:
            if turns := fields.get(TURNS):
                self._facts.roles.update(turn["role"] for turn in turns)
                self._facts.ends_with_result |= turns[-1]["role"] == "tool"
            self._facts.canned_tools.update(fields.get(TOOL_RESULTS, ()))
            self._facts.own_tools.update(tool["name"] for tool in fields.get(CASE_TOOLS, ()))
            self._facts.media.update(map(content_type, fields.get(MEDIA, ())))
            self._facts.approved.update(named if isinstance(named := fields.get(APPROVALS), dict) else ())
        self._spool.append(line := case.line())
        self.count += 1
        # They come last in the line, and no text in JSON holds a bare quote.
        self._hash.update((line.rpartition(b',"columns":{')[0] + b"}" if case.columns else line) + b"\n")

    def finish(self) -> CaseSet:
        self._occurrences.clear()
        order = array("I", (rank & 0xFFFFFF for ranks in self._ranks for rank in sorted(ranks)))
        return CaseSet(self._spool, order, f"sha256:{self._hash.hexdigest()}", self._facts)


def all_scored(cases: Iterable[Case]) -> CaseSet:
    """Cases that have their keys and ids, as a suite with no splits: each is scored, whatever its split was."""
    builder = CaseSetBuilder()
    for case in cases:
        builder.restore(case._replace(split=""))
    return builder.finish()
