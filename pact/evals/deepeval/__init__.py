"""`deepeval:NAME`: DeepEval's metrics, run by DeepEval itself. It is imported only once a suite names one."""

import io
import os
from contextlib import redirect_stdout
from importlib.util import find_spec

from pact.evals.check import Check, UnknownCheck

# DeepEval reads these as it is imported, and every module here is imported after this one.
os.environ.update(
    CONFIDENT_TRACE_INTERNAL="0",
    DEEPEVAL_DISABLE_DOTENV="1",
    DEEPEVAL_DISABLE_LEGACY_KEYFILE="1",
    DEEPEVAL_EVAL_MODE="llm",
    DEEPEVAL_FILE_SYSTEM="READ_ONLY",
    DEEPEVAL_TELEMETRY_OPT_OUT="1",
    DEEPEVAL_UPDATE_WARNING_OPT_IN="0",
    DEEPEVAL_VERBOSE_MODE="0",
)


def check_named(name: str) -> type[Check]:
    if find_spec("deepeval") is None:
        raise UnknownCheck(f"`deepeval:{name}` needs DeepEval", "in PACT's folder, run `pip install '.[deepeval]'`")
    # It announces that it is read-only on standard output, where `--json` goes.
    with redirect_stdout(io.StringIO()):
        from pact.evals.deepeval.checks import check_for

    return check_for(name)
