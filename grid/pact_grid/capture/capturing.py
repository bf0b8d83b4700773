"""`pact capture`: logs a program's calls, or reads a log of them, and writes them as a workspace."""

import asyncio
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import file_digest
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
from filelock import FileLock

from pact.edits import editing
from pact.errors import refusal, suggestion
from pact.ir.model import Model
from pact.ir.policy import Redact
from pact.ir.tool import INPUT_SLOT
from pact.loader.files import read_text
from pact.loader.validation import validate_flags
from pact.steps.checks import AnswerKind
from pact.steps.matching import pieces_of
from pact.steps.shortage import shortage_of
from pact_grid.capture.documents import differences, files_for
from pact_grid.capture.earlier import EarlierCapture
from pact_grid.capture.grouping import GroupedCalls
from pact_grid.capture.log import LOG, Run, Source, appending, plain_base
from pact_grid.capture.program import run_program
from pact_grid.capture.rows import APP, RowMaker
from pact_grid.capture.sources import CallReader
from pact_grid.coordinator.progress import Progress
from pact_grid.isolation.foreground import require_program
from pact_grid.plan.unseen_clients import FIX, unseen_clients
from pact_grid.protocol.text import first_few
from pact_grid.store.store import Store
from pact_grid.workspaces import STORE, open_workspace

_WRITTEN = f"{STORE}/captured-files.json"
"""The digest of each file as it was written."""
_WRITING = f"{STORE}/captured-files.new.json"
"""The digests of the files that are being moved in. It stays only where a capture was killed meanwhile."""
_STAGING = "captured-staging-"


@dataclass(frozen=True)
class CapturedStep:
    """One step of the program, which is now an agent and a suite of its name."""

    name: str
    model: str
    calls: int
    cases: dict[str, int]
    """By split."""
    duplicates: int
    differing: int
    """The duplicates that the model answered in another way than at first."""
    answers: AnswerKind
    judged: bool
    variables: list[str]
    differences: list[str]
    """How its agent's requests differ from the program's."""


@dataclass(frozen=True)
class Captured:
    """The result of `pact capture`."""

    dest: str
    steps: list[CapturedStep]
    requests: int
    """The cases of the agent `app`. Without a command there is none."""
    redacted: dict[str, int]
    skipped: dict[str, int]
    """The calls that give no case, by the reason."""
    exit_code: int
    """The program's."""
    unseen: list[str]
    """The places in its source that call a model past PACT, and so give no step."""
    too_few: str | None
    """Where the program has too few test requests for any proof, this says how many more to capture."""


def capture(
    dest: Path,
    command: Sequence[str] = (),
    files: Sequence[Path] = (),
    upstream: str | None = None,
    inputs: Path | None = None,
    redact: Sequence[str] = (),
    progress: Progress | None = None,
) -> Captured:
    """Adds the calls of `command` and of `files` to those that `dest` has, and writes its workspace from them all.

    With `inputs`, the command runs once for each line. `redact` names kinds in place of all; keys always are.
    """
    for kind in (kind for kind in redact if kind not in Redact().kinds):
        raise refusal("--redact", f"unknown kind `{kind}`", "invalid-value", suggestion(kind, Redact().kinds))
    policy = Redact(kinds=tuple(kind for kind in Redact().kinds if kind in ("key", *redact) or not redact))
    if upstream:
        validate_flags(Model, {"endpoint": plain_base(upstream)}, "--upstream")
    _require_dest(dest, has_more=bool(command or files))
    sources = [Source(str(path.resolve()), upstream and plain_base(upstream)) for path in files]
    for source in (source for source in sources if not Path(source.path).is_file()):
        raise refusal(source.path, "there is no such file", "unreadable", "check its name")
    code, is_new, say = 0, not dest.exists(), (progress or Progress()).say
    if command or inputs:
        require_program(command)
        todo = _inputs_left(dest, command, inputs)
        with appending(dest) as log:
            code = asyncio.run(run_program(log, command, todo, upstream, say))
    unseen = [*map(str, unseen_clients(command, Path.cwd()))]
    try:
        with Store(dest / STORE).writing(), FileLock(dest / STORE / "captured.lock"):
            _edits_to_keep(dest)
            return _write(dest, sources, policy, code, unseen, say)
    finally:
        if is_new and not (dest / LOG).exists():
            shutil.rmtree(dest, ignore_errors=True)  # It holds only the lock.


def _require_dest(dest: Path, has_more: bool) -> None:
    if (dest / LOG).is_file():
        with FileLock(dest / STORE / "captured.lock"):
            _edits_to_keep(dest)
    elif dest.exists() and (not dest.is_dir() or any(path.name != STORE for path in dest.iterdir())):
        raise refusal(str(dest), "it is there already, and holds no capture", "exists", "name a new folder")
    elif not has_more:
        fix = "give a command after `--`, or a log with `--from FILE`"
        raise refusal("pact capture", "there is nothing to capture", "no-calls", fix)


def _written(dest: Path) -> dict[str, str]:
    """The digest that each of a capture's files should have. After a kill, a file may be old, new or missing."""
    old, new = _digests_in(dest / _WRITTEN), _digests_in(dest / _WRITING)
    if not new:
        return old
    present = {name: _digest(dest / name) for name in old | new if (dest / name).is_file()}
    return {name: digest if digest == old.get(name) else (old | new)[name] for name, digest in present.items()}


def _digests_in(path: Path) -> dict[str, str]:
    return dict(orjson.loads(path.read_bytes())) if path.is_file() else {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _edits_to_keep(dest: Path, new: Mapping[str, str] | None = None) -> set[str]:
    """The files that the user has edited. Raises `PactError` if a capture has something else to write in one.

    `new` has the digests of what it writes. Until those are known, only the cases and templates are taken to change.
    """
    written = _written(dest)
    edited = [name for name in written if not (dest / name).is_file() or _digest(dest / name) != written[name]]
    for name in edited:
        if not (dest / name).is_file() or not name.endswith(".yaml") or name.endswith("/step.yaml"):
            fix = f"name a new `--dest`; `--from {dest / LOG}` brings the earlier calls along"
        elif new is not None and new.get(name) != written[name]:
            fix = f"the new calls are kept: undo your edit, run `pact capture --dest {dest}`, and make the edit again"
        else:
            continue
        cause = "it has changed since the capture, and another would write over it"
        raise refusal(str(dest / name), cause, "would-overwrite", fix)
    return set(edited)


def _earlier(dest: Path) -> EarlierCapture:
    """The last capture that was finished. A kill may have left some of its files aside."""
    folders = [*(dest / STORE).glob(f"{_STAGING}*/old"), dest] if (dest / _WRITING).exists() else [dest]
    places = ((name, folder / name) for folder in reversed(folders) for name in _digests_in(dest / _WRITTEN))
    return EarlierCapture({name: path for name, path in places if path.is_file()})


def _inputs_left(dest: Path, command: Sequence[str], inputs: Path | None) -> Sequence[str | None]:
    """The lines that no earlier capture has run this command on to its end. None is a run with no input of ours."""
    if not inputs:
        if any(map(INPUT_SLOT.fullmatch, command)):
            raise refusal("COMMAND", "nothing fills in `{{ input }}`", "bad-flag", "pass `--inputs FILE`")
        return [None]
    lines = [line for line in map(str.strip, read_text(inputs, str(inputs)).split("\n")) if line]
    if not lines or any("\0" in line for line in lines):
        raise refusal(str(inputs), "it holds no lines of text", "no-cases", "write one input on each line")
    for _ in (reader := CallReader(dest / LOG)):
        pass
    done = {run.input for run in reader.runs.values() if run.code == 0 and run.command == [*command]}
    return [line for line in dict.fromkeys(lines) if line not in done]


def _app_runs(runs: Mapping[str, Run], with_calls: set[str]) -> dict[str, Run]:
    """The runs that the app stands for: the last, and unless that was a batch, all that ended well on its command."""
    if not (made := [run for run in runs.values() if run.id in with_calls]):
        return {}
    last = made[-1]
    alike = [run for run in made if run.code == 0 and run.input and last.input and run.command == last.command]
    return {run.id: run for run in alike or [last]}


def _write(
    dest: Path, sources: Sequence[Source], policy: Redact, code: int, unseen: list[str], say: Callable[[str], None]
) -> Captured:
    calls = GroupedCalls(reader := CallReader(dest / LOG, sources, say), policy, _earlier(dest))
    if not calls.steps:
        fix = f"{FIX}, and see that it gets replies"
        cause = "no call of a model was answered" + (f", and the program ended with exit {code}" if code else "")
        cause += f"; PACT cannot see the calls of {first_few(unseen)}" if unseen else ""
        for why, count in (+reader.skipped).most_common(1):
            cause, fix = (
                f"no call gives a case; of {count:,}, {why}",
                "see what can be captured in docs/existing-apps.md",
            )
        raise refusal("--from" if sources else "COMMAND", cause, "no-calls", fix)
    runs = _app_runs(reader.runs, set(calls.runs))
    rows, counts = RowMaker(calls, policy, runs, say), defaultdict[str, Counter[str]](Counter)
    for left_by_a_kill in (dest / STORE).glob(f"{_STAGING}*"):
        shutil.rmtree(left_by_a_kill)
    with TemporaryDirectory(prefix=_STAGING, dir=dest / STORE) as folder, appending(dest) as log:
        new = Path(folder, "new")

        def made(name: str) -> Path:
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            return new / name

        for name, text in files_for(calls, policy, next(reversed(runs.values()), None), dest).items():
            made(name).write_text(text, encoding="utf-8")
        with ExitStack() as stack:
            suites = [*calls.steps, *([APP] if runs else [])]
            tables = {name: stack.enter_context(made(f"evals/{name}/cases.jsonl").open("wb")) for name in suites}
            for suite, row in rows:
                tables[suite].write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))
                counts[suite][row["split"]] += 1
        for source in sources:
            log.note(source)
        for name in (name for name, splits in counts.items() if not splits["test"]):
            cause = f"all requests that reach `{name}` were left out of the test by an earlier capture, and stay out"
            raise refusal(str(dest), cause, "too-few-cases", "the new calls are kept: capture new inputs that reach it")
        _move_in(new, dest)
    steps = [
        CapturedStep(
            name=name,
            model=step.models.most_common(1)[0][0],
            calls=step.calls,
            cases={split: counts[name][split] for split in ("train", "validation", "test")},
            duplicates=rows.duplicates[name],
            differing=rows.differing[name],
            answers=step.checks.kind,
            judged=step.checks.is_judged,
            variables=[*pieces_of(step.template.system)[1], *pieces_of(step.template.user)[1]],
            differences=[*differences(step)],
        )
        for name, step in calls.steps.items()
    ]
    skipped = {**reader.skipped + rows.skipped}
    redacted = {**rows.redacted}
    del calls, rows, reader
    # A fault is reported with the files in their place, where it can be mended.
    loaded = open_workspace(dest)
    bar = loaded.suite_settings(APP).min_score if runs else None
    shortage = bar and shortage_of(counts[APP]["test"], bar, any(run.input is None for run in runs.values()))
    too_few = "; ".join(shortage) if shortage else None
    return Captured(str(dest), steps, counts[APP].total(), redacted, skipped, code, unseen, too_few)


def _move_in(new: Path, dest: Path) -> None:
    """Puts the files of `new` in place of those that the last capture wrote, all or none. An edited one stays.

    The old ones go beside `new`. What a kill leaves is known to `_written`, so the next capture can replace it.
    """
    names = [path.relative_to(new).as_posix() for path in sorted(new.rglob("*")) if path.is_file()]
    digests, before = {name: _digest(new / name) for name in names}, _written(dest)
    kept = _edits_to_keep(dest, digests)
    (old_list := new.with_name("old.json")).write_bytes(orjson.dumps(before))
    (new_list := new.with_name("new.json")).write_bytes(orjson.dumps(digests))
    old_list.replace(dest / _WRITTEN)
    (dest / _WRITING).unlink(missing_ok=True)
    with editing() as edit:
        edit.move(new_list, dest / _WRITING)
        for name in sorted(before.keys() - kept):
            edit.move(dest / name, new.with_name("old") / name)
        for name in sorted(digests.keys() - kept):
            edit.move(new / name, dest / name)
    (dest / _WRITING).replace(dest / _WRITTEN)
    for folder in {(dest / name).parent for name in before}:
        if not any(folder.iterdir()):
            folder.rmdir()
