"""Our judge as DeepEval's model.

A metric runs in a thread, since even its asynchronous form makes blocking calls. The trial's own task puts its
questions to the judge, so a judge's failure ends the trial without passing through code that could swallow it.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from deepeval.metrics.base_metric import YES_NO_BORDERLINE
from deepeval.metrics.utils.generation import trimAndLoadJson
from deepeval.metrics.utils.qag import normalize_qag_verdict
from deepeval.models import DeepEvalBaseLLM
from pydantic import BaseModel, ValidationError

from pact.evals.deepeval.media import Images
from pact.evals.judge import Judge
from pact.evals.judge_replies import fenced_in, ruling_in

T = TypeVar("T")

# They only wait, and start as they are needed. The tap is what limits calls.
_THREADS = ThreadPoolExecutor(1024, "deepeval")
_NEVER_EMPTY = ("verdicts", "statements", "intentions", "questions", "steps")


class JudgeModel(DeepEvalBaseLLM):  # type: ignore[misc]
    """A DeepEval model that passes each prompt to `ask`. Without that, it stands in for one that is never called."""

    def __init__(self, ask: Callable[[str, Any], Any] | None = None) -> None:
        super().__init__("judge")
        self._ask = ask
        self.listed: Counter[str] = Counter()
        """How many entries the judge has given for each list that it was asked for, such as `claims`."""

    def load_model(self) -> None:
        return None

    def get_model_name(self) -> str:
        return "judge"

    def supports_multimodal(self) -> bool:
        return True

    def generate(self, prompt: str, schema: Any = None) -> Any:
        if self._ask is None:
            raise RuntimeError("the metric asked for a judge, and is not known to need one")
        reply = self._ask(prompt, schema)
        self.listed.update(_lengths(reply))
        return reply

    async def a_generate(self, prompt: str, schema: Any = None) -> Any:
        return self.generate(prompt, schema)


async def with_judge(judge: Judge, images: Images, measure: Callable[[JudgeModel], T]) -> T:
    loop = asyncio.get_running_loop()
    questions: asyncio.Queue[tuple[str, Any, Future[Any]] | None] = asyncio.Queue()
    over: Future[None] = Future()

    def ask(prompt: str, schema: Any) -> Any:
        reply: Future[Any] = Future()
        loop.call_soon_threadsafe(questions.put_nowait, (prompt, schema, reply))
        wait([reply, over], return_when=FIRST_COMPLETED)
        return reply.result(timeout=0)

    measuring = loop.run_in_executor(_THREADS, measure, JudgeModel(ask))
    measuring.add_done_callback(lambda _: questions.put_nowait(None))
    try:
        while question := await questions.get():
            prompt, schema, reply = question
            reply.set_result(await judge.ask(images.content(prompt), partial(_read, schema, prompt), schema))
        return await measuring
    finally:
        measuring.cancel()
        over.set_result(None)


def _read(schema: Any, prompt: str, text: str) -> Any:
    """Parses a judge's reply. Refuses what DeepEval would drop or default: it scores no verdicts as a pass."""
    if schema is None:
        return text
    with suppress(ValueError):  # DeepEval mends one object with a trailing comma or no closing brace.
        text = json.dumps(trimAndLoadJson(text))
    data = ruling_in(text, schema.model_fields, fenced_in(prompt))
    try:
        reply = schema.model_validate(data)
    except ValidationError:
        reply = schema.model_validate(_with_plain_verdicts(data))
    # RoleAdherence lists only the turns that break the role.
    for name in () if schema.__name__ == "OutOfCharacterResponseVerdicts" else _NEVER_EMPTY:
        if _lengths(reply).get(name) == 0:
            raise ValueError(f"`{name}` is empty")
    return reply


def _lengths(reply: Any) -> dict[str, int]:
    """The length of each list in a reply, without its blank entries."""
    fields = dict(reply) if isinstance(reply, BaseModel) else {}
    lists = {name: value for name, value in fields.items() if isinstance(value, list)}
    return {name: sum(bool(str(entry).strip()) for entry in value) for name, value in lists.items()}


def _with_plain_verdicts(data: Any) -> Any:
    """`Yes.` and `idk`, read as DeepEval reads them."""
    if isinstance(data, list):
        return [*map(_with_plain_verdicts, data)]
    if not isinstance(data, dict):
        return data
    plain = normalize_qag_verdict(data.get("verdict"), YES_NO_BORDERLINE)
    return {key: plain if key == "verdict" and plain else _with_plain_verdicts(value) for key, value in data.items()}
