"""What a run would take, before anything is spent: `pact.plan/v1`."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pydantic import Field

from pact.evals.cases import CaseSet
from pact.harness.adapter import NATIVE
from pact.ir.strategy import Strategy
from pact_grid.plan.calls import NodeCalls, calls_of
from pact_grid.plan.captured_sizes import captured_calls
from pact_grid.plan.needs import TrialNeed
from pact_grid.plan.tokens import CHARACTERS_PER_TOKEN, JUDGE_PROMPT, prompt_tokens
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.protocol.plan import Binding, Cell, CellKind, FrozenModel, Plan

_BYTES_PER_CHARACTER = 4
_ADDED_TOKENS = 256
"""The most that a chat template, a framework or a request to try again adds to a prompt."""
_USUAL_USER_TURNS = 4
_USUAL_USER_MESSAGE = 40
USUAL_ANSWER = 256


class CellEstimate(FrozenModel):
    """What one cell would take."""

    agent: str
    variant: str
    model: str
    precision: str | None = None
    adapter: str
    suite: str
    engine: str | None
    unsupported: tuple[str, ...]
    degraded: tuple[str, ...]
    """The features that its adapter or engine carries only with a change that the model can see."""
    trials: int
    reused: int
    to_run: int
    input_tokens: int
    """From the length of the text, for one pass through each node."""
    output_tokens: int
    """Likewise, with each reply at `USUAL_ANSWER` tokens, or at its `max_tokens` if that is less.
    A captured app or step goes by its captured calls."""
    cost_usd: float | None
    """Of those tokens, each at its own model's price. Null where no model has one."""
    max_output_tokens: int | None
    max_cost_usd: float | None
    """What cannot be exceeded. Both are null where a reply has no cap, or a tool or a judge adds text of its own."""
    unpriced_models: tuple[str, ...]


class Estimate(FrozenModel):
    """What a whole run would take, in trials, tokens and dollars."""

    format: Literal["pact.plan/v1"] = Field("pact.plan/v1", alias="schema")
    cells: tuple[CellEstimate, ...]
    trials: int
    reused: int
    to_run: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    """Of the models that have a price; null if none has."""
    max_output_tokens: int | None
    max_cost_usd: float | None
    unpriced_models: tuple[str, ...]
    bounded: bool = True
    """Whether the most that every cell can take is known."""
    warnings: tuple[str, ...]


def estimate(plan: Plan, cases: Mapping[str, CaseSet], needs: Sequence[bytearray]) -> Estimate:
    cells = [_cell(plan, cell, cases[cell.suite], need) for cell, need in zip(plan.cells, needs, strict=True)]
    unpriced = sorted({model for cell in cells for model in cell.unpriced_models})
    priced = [cell for cell in cells if cell.cost_usd is not None and cell.input_tokens]
    is_priced, bounded = priced or not unpriced, all(cell.max_output_tokens is not None for cell in cells)
    has_most = is_priced and all(cell.max_cost_usd is not None for cell in priced)
    return Estimate(
        schema="pact.plan/v1",
        cells=tuple(cells),
        trials=sum(cell.trials for cell in cells),
        reused=sum(cell.reused for cell in cells),
        to_run=sum(cell.to_run for cell in cells),
        input_tokens=sum(cell.input_tokens for cell in cells),
        output_tokens=sum(cell.output_tokens for cell in cells),
        cost_usd=sum(cell.cost_usd or 0 for cell in priced) if is_priced else None,
        max_output_tokens=sum(cell.max_output_tokens or 0 for cell in cells) if bounded else None,
        max_cost_usd=sum(cell.max_cost_usd or 0 for cell in priced) if has_most else None,
        unpriced_models=tuple(unpriced),
        bounded=bounded,
        warnings=plan.warnings,
    )


def answer_tokens(max_tokens: int | None) -> int:
    """How long an answer is taken to be, before any has been seen."""
    return min(max_tokens or USUAL_ANSWER, USUAL_ANSWER)


class _Use(NamedTuple):
    """The tokens that one model reads and writes."""

    binding: Binding
    read: float
    written: float


def _cell(plan: Plan, cell: Cell, cases: CaseSet, needs: bytearray) -> CellEstimate:
    binding, to_run, suite = plan.bindings[cell.binding], needs.count(TrialNeed.ANSWER), plan.suites[cell.suite]
    calls = list(calls_of(plan.strategies[cell.strategy])) if to_run and cell.kind != CellKind.GIVEN else []
    bindings = [plan.bindings[cell.others.get(each.strategy.model or "", cell.binding)] for each in calls]
    usual, user = [], plan.strategies[cell.strategy].user if calls else None
    messages = min(user.turns, _USUAL_USER_TURNS) if user else 0
    turns = 1 + (messages - 1) * cases.scripted / len(cases) if user else 1
    if user and cell.user:
        # It is asked once more than it sends a message, to end the conversation.
        count = to_run * cases.scripted / len(cases) * (messages + 1)
        read = (len(user.instructions) + cases.characters / len(cases)) / CHARACTERS_PER_TOKEN
        written = min(answer_tokens(user.settings.max_tokens), _USUAL_USER_MESSAGE)
        heard = messages / 2 * (written + max(answer_tokens(each.max_tokens) for each in calls))
        usual.append(_Use(plan.bindings[cell.user], count * (read + heard), count * written))
    for each, called in zip(calls, bindings, strict=True):
        count = to_run * each.usual * turns
        usual.append(_Use(called, count * prompt_tokens(each.strategy, cases), count * answer_tokens(each.max_tokens)))
    graded, answer = to_run + needs.count(TrialNeed.GRADE), max((answer_tokens(c.max_tokens) for c in calls), default=0)
    judges = suite.judges.values() if graded else ()
    for judge in judges:
        read = JUDGE_PROMPT + cases.characters / len(cases) / CHARACTERS_PER_TOKEN + answer
        written = answer_tokens(suite.judge_settings.get("max_tokens"))
        usual.append(_Use(plan.bindings[judge], graded * read, graded * written))
    if graded and not cell.user and (captured := captured_calls(plan, cell, cases)):
        counted = ((trials, call) for trials, own in zip((to_run, graded), captured, strict=True) for call in own)
        usual = [_Use(plan.bindings[call.binding], n * call.read, n * call.written) for n, call in counted if n]
    most = None
    if not judges and (not calls or _is_bounded(plan.strategies[cell.strategy], cell, cases, calls)):
        most = _most(calls, bindings, cases, needs)
    return CellEstimate(
        **cell.model_dump(include={*CELL_AXES, "unsupported", "degraded"}),
        engine=binding.launch.engine if binding.launch else None,
        trials=len(needs),
        reused=needs.count(TrialNeed.COPY) + needs.count(TrialNeed.GRADE),
        to_run=to_run,
        input_tokens=round(sum(use.read for use in usual)),
        output_tokens=round(sum(use.written for use in usual)),
        cost_usd=_cost(usual),
        max_output_tokens=None if most is None else round(sum(use.written for use in most)),
        max_cost_usd=None if most is None else _cost(most),
        unpriced_models=tuple(sorted({use.binding.model for use in usual if not use.binding.cost})),
    )


def _is_bounded(strategy: Strategy, cell: Cell, cases: CaseSet, calls: Sequence[NodeCalls]) -> bool:
    """Whether every reply has a cap, and every prompt is made only of the strategy, the input and earlier replies."""
    brings_text = ("functions", "skills", "memory", "retrievers", "picking", "guardrails", "hooks", "app")
    for _, each in strategy.walk():
        if any(getattr(each, name) for name in brings_text) or each.loop.has("ref", "code"):
            return False
    has_own_loop = cell.adapter.endswith(NATIVE)
    return all(each.max_tokens for each in calls) and not (cases.has_turns or cell.user or cases.media or has_own_loop)


def _most(calls: Sequence[NodeCalls], bindings: Sequence[Binding], cases: CaseSet, needs: bytearray) -> list[_Use]:
    """The most tokens: one for each byte, with the input and all other replies in each placeholder of each call."""
    to_run, replies = needs.count(TrialNeed.ANSWER), sum(each.most * (each.max_tokens or 0) for each in calls)
    inputs = _BYTES_PER_CHARACTER * cases.characters * (len(needs) // len(cases) if needs else 0)
    prompts = {id(each.strategy): len(each.strategy.model_dump_json(exclude_defaults=True).encode()) for each in calls}
    uses = []
    for each, binding in zip(calls, bindings, strict=True):
        shown = 1 + sum((node.prompt or "").count("{{") for node in each.strategy.loop.nodes.values())
        others = CHARACTERS_PER_TOKEN * (replies - (each.max_tokens or 0))
        read = to_run * (sum(prompts.values()) + _ADDED_TOKENS + shown * others) + shown * inputs
        uses.append(_Use(binding, each.most * read, each.most * to_run * (each.max_tokens or 0)))
    return uses


def _cost(uses: Sequence[_Use]) -> float | None:
    """The cost on the models that have a price; None if some are called, and none has."""
    costs = [price.of(round(use.read), round(use.written)) for use in uses if (price := use.binding.cost)]
    return sum(costs) if costs or not uses else None
