"""The optimiser `gepa`, which runs the library of that name on a `Task`."""

import random
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, Self

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch
from gepa.core.state import GEPAState
from gepa.proposer.base import CandidateProposal
from gepa.proposer.reflective_mutation.reflection_lm import ReflectionJob, ReflectionProposal
from gepa.strategies.proposal_sampling import SameParentSampling
from gepa.utils import NoImprovementStopper, ScoreThresholdStopper

from pact.evals.cases import Case
from pact.ir.learning import Edit
from pact_grid.optimize.guarded_task import GuardedTask, guarding
from pact_grid.optimize.merging import merge
from pact_grid.optimize.optimizer import Optimizer, Rollout, Task
from pact_grid.optimize.rewriting import Texts, edited, mistake_in, request_for, texts_of

_MINIBATCH = 8
_FEWEST_AT_ONCE = 4
_MOST_AT_ONCE = 8
"""The proposals of a round. The more that its one validation costs, the more of them share that."""
_MOST_TO_COMPARE = 16
_PATIENCE = 5
"""The fewest rounds with no better candidate that end a search."""
_CALLS_PER_PATIENT_ROUND = 250
"""A larger budget waits longer."""

Evaluation = EvaluationBatch[Rollout, Rollout]
Proposal = CandidateProposal[int]
State = GEPAState[Rollout, int]


class Gepa(Optimizer):
    """Has a reflector read the agent's mistakes, and rewrite its instructions, skills and tool descriptions."""

    reflects = True

    def version(self) -> str:
        return f"2, gepa {version('gepa')}"

    def search(self, task: Task, start: Edit) -> None:
        examples = task.strategy.examples if start.examples is None else start.fixed_examples
        shown = {example.input for example in examples}
        train = [case for case in task.train if case.input not in shown] or list(task.train)
        if not train:
            return
        first = texts_of(task.strategy, start)
        patience = max(_PATIENCE, len(first), task.calls_left // _CALLS_PER_PATIENT_ROUND)
        with guarding(task) as calls:
            rounds = _Rounds(task, calls, adapter := _Adapter(task, calls, start), min(_MINIBATCH, len(train)))
            optimize(
                first,
                train,
                list(task.validation),
                adapter,
                reflection_strategy=_Reflector(task, calls, start),
                batch_sampler=rounds,
                sampling_strategy=rounds,
                selection_strategy=rounds,
                stop_callbacks=[rounds.unaffordable, ScoreThresholdStopper(1), NoImprovementStopper(patience)],
                # Its cache knows a case by its position, so would take a train case's score for a validation case's.
                cache_evaluation=False,
                track_best_outputs=False,
                seed=task.seed,
            )


class _Adapter:
    """GEPA's way to evaluate candidates, as rollouts."""

    propose_new_texts: Any = None

    def __init__(self, task: Task, calls: GuardedTask, start: Edit) -> None:
        self._strategy, self._calls, self._start = task.strategy, calls, start

    def evaluate(self, batch: list[Case], candidate: Texts, capture_traces: bool = False) -> Evaluation:
        return self.batch_evaluate([(candidate, batch)])[0]

    def batch_evaluate(self, items: list[tuple[Texts, list[Case]]]) -> list[Evaluation]:
        results = self._calls.roll_out([(edited(self._strategy, self._start, texts), cases) for texts, cases in items])
        return [Evaluation(rollouts, [float(one.passed) for one in rollouts], rollouts) for rollouts in results]

    def make_reflective_dataset(
        self, candidate: Texts, eval_batch: Evaluation, components_to_update: list[str]
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        mistakes = [mistake_in(rollout) for rollout in eval_batch.outputs if not (rollout.passed or rollout.error)]
        return dict.fromkeys(components_to_update, mistakes)


class _Reflector:
    """GEPA's way to propose new texts, as requests to the task's reflector."""

    def __init__(self, task: Task, calls: GuardedTask, start: Edit) -> None:
        self._task, self._calls, self._start = task, calls, start
        self._asked = 0

    def reflect(
        self,
        candidate: Texts,
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> tuple[ReflectionProposal, Self]:
        return self.reflect_many([(candidate, reflective_dataset, components_to_update)])[0]

    def reflect_many(self, jobs: list[ReflectionJob]) -> list[tuple[ReflectionProposal, Self]]:
        task, requests = self._task, {}
        for number, (texts, mistakes, (part,)) in enumerate(jobs):
            # Taking turns per part: a rewrite can drop what is wrong, and an addition cannot lose what is right.
            adds = bool(self._asked // len(texts) % 2)
            self._asked += 1
            if request := request_for(task, part, texts[part], mistakes[part], adds):
                requests[number] = request
        replies = self._calls.reflect([[{"role": "user", "content": one.prompt}] for one in requests.values()])
        proposals = [ReflectionProposal({}) for _ in jobs]
        for (number, request), reply in zip(requests.items(), replies, strict=True):
            texts, _, (part,) = jobs[number]
            if text := request.text_from(reply or ""):
                edit = edited(task.strategy, self._start, texts | {part: text})
                if all(edit != tried.edit for tried in task.rejected):
                    proposals[number].new_texts[part] = text
        return [(proposal, self) for proposal in proposals]


class _Rounds:
    """Each round makes several children of one parent, merges those that gain, and validates the result once."""

    def __init__(self, task: Task, calls: GuardedTask, adapter: _Adapter, minibatch: int) -> None:
        self._calls, self._adapter, self._minibatch, self._validation = calls, adapter, minibatch, len(task.validation)
        self._draw = random.Random(task.seed)

    def _width(self) -> int:
        """The children that the budget pays for, with their validation."""
        parent_reflection_and_child = 2 * self._minibatch + 1
        wanted = min(max(self._validation // self._minibatch, _FEWEST_AT_ONCE), _MOST_AT_ONCE)
        return min(wanted, (self._calls.rollouts_left - self._validation) // parent_reflection_and_child)

    def unaffordable(self, gepa_state: State) -> bool:
        return self._width() < 1

    def sample_tasks(self, state: State, candidate_selector: Any, batch_sampler: Any, trainset: Any) -> list[Any]:
        return SameParentSampling(self._width()).sample_tasks(state, candidate_selector, batch_sampler, trainset)

    def next_minibatch_ids(self, loader: Any, state: State) -> list[int]:
        """Draws a minibatch. GEPA's own sampler moves on once a round, so would repeat most reflections."""
        return self._draw.sample(list(loader.all_ids()), self._minibatch)

    def select(self, proposals: list[Proposal], state: State, acceptance_criterion: Any) -> list[Proposal]:
        """Picks the best child to validate, with its siblings' changes too if it then mends more of their cases."""
        better = [one for one in proposals if _gain(one) > 0 and one.candidate not in state.program_candidates]
        if not better:
            return []
        best, *others = better = sorted(better, key=_gain, reverse=True)
        parent = state.program_candidates[best.parent_program_ids[0]]
        merged = {part: merge(text, [one.candidate[part] for one in better]) for part, text in parent.items()}
        mended = {
            new.case.key: new.case for one in (*others, best) for old, new in _graded(one) if new.passed > old.passed
        }
        cases = list(mended.values())[
            : min(_MOST_TO_COMPARE, max(self._calls.rollouts_left - self._validation, 0) // 2)
        ]
        if merged != best.candidate and merged not in state.program_candidates:
            alone, together = self._adapter.batch_evaluate([(best.candidate, cases), (merged, cases)])
            if sum(together.scores) > sum(alone.scores):
                best.candidate = merged  # GEPA takes back only the proposals that it gave.
        return [best]


def _graded(proposal: Proposal) -> list[tuple[Rollout, Rollout]]:
    """Its parent's rollout and its own, on each case of the minibatch for which both got a grade."""
    assert proposal.eval_before and proposal.eval_after
    pairs = zip(proposal.eval_before.outputs, proposal.eval_after.outputs, strict=True)
    return [(before, after) for before, after in pairs if not (before.error or after.error)]


def _gain(proposal: Proposal) -> int:
    return sum(after.passed - before.passed for before, after in _graded(proposal))
