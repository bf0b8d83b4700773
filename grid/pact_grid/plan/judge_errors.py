"""Judges' measured errors. They are committed with the workspace, so that every copy's proofs allow for them."""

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

_Measured = dict[str, dict[str, JudgeError]]
"""By the digest of the judged checks and their judges, and then by the suite whose labels they were measured on."""
_FORM = TypeAdapter(_Measured)


def judge_error(loaded: LoadedWorkspace, suite: str, settings: SuiteSettings) -> JudgeError | None:
    """The judges' error as measured on this suite, or else on another with the same judged checks."""
    by_suite = _read(loaded).get(_key(loaded, settings), {}) if judges_of(settings) else {}
    return by_suite.get(suite) or next(reversed(by_suite.values()), None)


def save_judge_errors(loaded: LoadedWorkspace, found: list[tuple[str, SuiteSettings, JudgeError]]) -> None:
    """Stores measurements. Each replaces what was known of the same judges and checks on that suite."""
    measured = _read(loaded)
    for suite, settings, error in found:
        measured.setdefault(_key(loaded, settings), {})[suite] = error
    with replacing(loaded.root / FILE) as file:
        file.write(_FORM.dump_json(measured, indent=2) + b"\n")


def _key(loaded: LoadedWorkspace, settings: SuiteSettings) -> str:
    judged = [use.data() for use in settings.checks or () if isinstance(build_check(use), JudgedCheck)]
    models = [loaded.catalog[name].identity() for name in judges_of(settings)]
    return digest([judged, models])


def _read(loaded: LoadedWorkspace) -> _Measured:
    try:
        return _FORM.validate_json((loaded.root / FILE).read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValidationError) as error:
        why = error.strerror if isinstance(error, OSError) else error.errors()[0]["msg"]
        fix = "restore it; or delete it, and run `pact check --judge` again"
        raise refusal(FILE, f"the judges' measurements cannot be read: {why}", "unreadable", fix) from None
