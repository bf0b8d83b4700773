"""Judges' measured errors. They are committed with the workspace, so that every copy's proofs allow for them."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from pact.digests import digest
from pact.edits import replacing
from pact.errors import refusal
from pact.evals.check import JudgedCheck, build_check
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact.verdicts.judge_error import JudgeError
from pact_grid.plan.judges import judges_of

FILE = ".pact.judges.json"


@dataclass(frozen=True)
class _Measurement:
    """What some judges got wrong on one suite's labelled answers."""

    suite: str
    judges: tuple[str, ...]
    checks: str
    """The digest of the judged checks."""
    error: JudgeError


_FORM = TypeAdapter(list[_Measurement])


def judge_error(loaded: LoadedWorkspace, suite: str, settings: SuiteSettings) -> JudgeError | None:
    """What was measured of its judges on this suite, or on the same checks. No edit of a check makes it forgotten.

    `settings` has its judges named.
    """
    judges, checks = set(judges_of(settings)), _checks_digest(settings)
    known = [each for each in _read(loaded) if judges >= set(each.judges)] if judges else []
    fitting = [each for each in reversed(known) if each.suite == suite or each.checks == checks]
    closest = max(
        fitting, key=lambda each: (len(each.judges), each.checks == checks, each.suite == suite), default=None
    )
    return closest.error if closest else None


def save_judge_errors(loaded: LoadedWorkspace, found: Sequence[tuple[str, SuiteSettings, JudgeError]]) -> None:
    """Each replaces what was known of the same judges on that suite."""
    new = [_Measurement(suite, tuple(sorted(judges_of(of))), _checks_digest(of), error) for suite, of, error in found]
    latest = {(each.suite, each.judges): each for each in (*_read(loaded), *new)}
    with replacing(loaded.root / FILE) as file:
        file.write(_FORM.dump_json([*latest.values()], indent=2) + b"\n")


def _checks_digest(settings: SuiteSettings) -> str:
    return digest([use.data() for use in settings.checks or () if isinstance(build_check(use), JudgedCheck)])


def _read(loaded: LoadedWorkspace) -> list[_Measurement]:
    try:
        return _FORM.validate_json((loaded.root / FILE).read_bytes())
    except FileNotFoundError:
        return []
    except (OSError, ValidationError) as error:
        why = error.strerror if isinstance(error, OSError) else error.errors()[0]["msg"]
        fix = "restore it; or delete it, and run `pact check --judge` again"
        raise refusal(FILE, f"the judges' measurements cannot be read: {why}", "unreadable", fix) from None
