"""`pact.lock`: each agent's binding, and what it rests on."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from pact.edits import atomic_file
from pact.errors import Place, refusal
from pact.ir.workspace import Matrix
from pact.loader import LoadedWorkspace
from pact.plugins import load_plugin
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.plan import FrozenModel, cell_kind
from pact_grid.resolve.result import Baseline, CandidateName, ProgramOutcome, SuiteResult

FILE = "pact.lock"
_LARGEST_FILE = 16 * 2**20


class LockEntry(CandidateName):
    """One agent's binding in the lock, with its verdict and the digests that show when it is stale."""

    agent: str
    pinned: bool
    """Whether the model was written `exactly ID`."""
    in_matrix: tuple[Literal["variant", "model", "precision", "adapter"], ...] = ()
    """The axes on which the matrix listed it."""
    verdict: Literal["PASS"] | None
    proven: bool
    """After correcting for the candidates."""
    score: float | None = None
    level: float | None = None
    """Its share of the 5% chance of a wrong proof, which each suite's `p_value` had to reach."""
    suites: tuple[SuiteResult, ...] = ()
    run: str | None
    """The run that gave the verdict, for `pact report`."""
    tried: int
    prefer: str
    baseline: Baseline | None = None
    program: ProgramOutcome | None = None
    engine: str | None = None
    engine_version: str | None = None
    weights_revision: str | None = None
    adapter_version: str | None = None
    harness_version: str
    rules: int = 1
    """The edition of the rules that it was made under."""
    peak_bytes: int | None = None
    hardware_class: str | None = None
    platform: str | None = None
    measurement: str | None = None
    tools: dict[str, str] = {}
    """The digest of each."""
    digests: dict[str, str]
    """Of each part that the verdict rests on, such as `strategy`, `model`, `contract`, `cases` and `checks`."""
    profile: str | None = None
    allow_unverified: bool = False
    allow_unproven: bool = False
    allow_loss: bool = False
    accept_learned: bool = False
    """These four are true where the binding needed that flag."""
    degraded: tuple[str, ...] = ()
    learned: str | None = None
    """The campaign."""
    caveats: dict[str, str] = {}
    """By suite, what its author says that its verdicts do not show."""
    notes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _has_grounds(self) -> Self:
        if self.verdict is None and not self.allow_unverified:
            raise ValueError("it has no verdict, and does not record `allow_unverified`")
        return self


class Lock(FrozenModel):
    """The contents of `pact.lock`."""

    format: Literal["pact.lock/v1"] = Field(alias="schema")
    bindings: tuple[LockEntry, ...]

    def to_json(self) -> str:
        return json.dumps(self.model_dump(mode="json", by_alias=True), indent=2) + "\n"

    def binding(self, agent: str) -> LockEntry | None:
        return next((each for each in self.bindings if each.agent == agent), None)


def listed_axes(matrix: Matrix, binding: CandidateKey) -> tuple[Any, ...]:
    """The axes on which the matrix lists the binding's variant, model, precision or adapter."""
    return tuple(axis for axis, name in binding._asdict().items() if name in getattr(matrix, f"{axis}s"))


def adapter_version(name: str) -> str | None:
    """The installed adapter's version, or None for an app or a remote agent. Raises `NotInstalled`."""
    return None if cell_kind(adapter=name).is_external else str(load_plugin("adapters", name)().version())


def read_lock(root: Path) -> Lock | None:
    """The lock in the folder `root`, or None if there is none."""
    path, line = root / FILE, None
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE >> 20} MiB")
        return Lock.model_validate(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except ValidationError as error:
        first = error.errors()[0]
        why = f"`{'.'.join(map(str, first['loc'])) or 'the file'}`: {first['msg']}"
    except json.JSONDecodeError as error:
        why, line = error.msg, error.lineno
    except (OSError, ValueError, RecursionError) as error:
        why = getattr(error, "strerror", None) or str(error)
    raise refusal(Place(FILE, line), f"the lock cannot be read: {why}", "bad-lock", "delete it, and run `pact resolve`")


def write_lock(loaded: LoadedWorkspace, before: Lock | None, bindings: Sequence[LockEntry]) -> Lock:
    """Writes `bindings` into the lock. Those of other agents stay, unless the workspace no longer has them."""
    earlier, shared_by_lone_agents = before.bindings if before else (), loaded.source.is_file()
    kept = (each for each in earlier if each.agent in loaded.workspace.agents or shared_by_lone_agents)
    by_agent = {each.agent: each for each in (*kept, *bindings)}
    lock = Lock(schema="pact.lock/v1", bindings=tuple(by_agent[agent] for agent in sorted(by_agent)))
    try:
        with atomic_file(loaded.root / FILE) as file:
            file.write(lock.to_json().encode())
    except OSError as error:
        fix = "check the folder, and run it again: the answers are kept"
        raise refusal(FILE, f"cannot write the lock: {error.strerror}", "unwritable", fix) from None
    return lock
