"""The agent as a DSPy program, whose every call is a rollout. Importing this needs the `dspy` extra."""

import random
from collections.abc import Sequence
from typing import Any, Self

import dspy
import optuna
from dspy import lm15
from dspy.teleprompt.mipro_optimizer_v2 import MIN_MINIBATCH_SIZE
from dspy.utils.callback import BaseCallback

from pact.evals.cases import TURNS
from pact.ir.learning import Edit, Example
from pact_grid.optimize.guarded_task import GuardedTask, guarding
from pact_grid.optimize.optimizer import Rollout, Task, tokens_in

_BOOTSTRAPPED_DEMOS = 4
_FEWEST_DEMO_SETS = 6
_INSTRUCTIONS = 4
_MINIBATCH = 25
_TRIALS_PER_VALIDATION = 5
_TOKENS_PER_DEMO = 30
"""Beside its text: a chat template's marks, or the field names that the reflector is shown."""


def compile_program(task: Task, start: Edit) -> None:
    verbosity = optuna.logging.get_verbosity()
    try:
        with guarding(task) as calls:
            rollouts = _BatchedRollouts(task, calls, start)
            lm = dspy.BaseLM("reflector", engine=_Reflector(task, calls), cache=False, num_retries=0)
            with dspy.context(
                lm=lm, adapter=_Lenient(), callbacks=[rollouts], trace=[], disable_history=True, max_errors=1
            ):
                _compile(task, calls, rollouts, lm)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _compile(task: Task, calls: GuardedTask, rollouts: "_BatchedRollouts", lm: Any) -> None:
    draw = random.Random(task.seed)
    single = [number for number, case in enumerate(task.train) if TURNS not in case.fields]
    affordable = max(calls.rollouts_left // 6, _BOOTSTRAPPED_DEMOS)
    taught = min(len(single), task.profile.default("search.dspy_taught"), affordable)
    if not (train := rollouts.examples(draw.sample(single, taught))):
        return
    validation = rollouts.examples(range(len(task.train), len(rollouts.cases)))
    size = _TOKENS_PER_DEMO + sum(tokens_in(one.input, one.output) for one in train) // len(train)
    demos = max(1, min(task.profile.default("search.dspy_demos"), rollouts.room // size, len(train) // 2))
    sizes = {"max_bootstrapped_demos": min(_BOOTSTRAPPED_DEMOS, demos), "max_labeled_demos": demos}

    # One teacher for every set of demos, so that a single run has all that bootstrapping will ask for.
    student = _Program(rollouts)
    teacher = dspy.LabeledFewShot(demos).compile(student, trainset=train)
    teacher._compiled = True
    rollouts.teach(teacher.predict, train)
    bootstrapped = dspy.BootstrapFewShot(_passed, **sizes).compile(student, teacher=teacher, trainset=train)
    dspy.Evaluate(devset=validation, metric=_passed, num_threads=1)(bootstrapped)

    minibatch = len(validation) > MIN_MINIBATCH_SIZE
    cost = _MINIBATCH + len(validation) // _TRIALS_PER_VALIDATION if minibatch else len(validation)
    if (trials := min(task.profile.default("search.dspy_trials"), calls.rollouts_left // cost)) < 1:
        return
    sets = max(_FEWEST_DEMO_SETS, trials // 2 if task.reflector_context else trials)
    mipro = _Mipro(_passed, auto=None, num_candidates=sets, num_threads=1, seed=draw.getrandbits(31), **sizes)
    mipro.num_instruct_candidates = _INSTRUCTIONS if task.reflector_context else 1
    try:
        mipro.compile(
            student,
            teacher=teacher,
            trainset=train,
            valset=validation,
            # A trial that repeats a whole validation is free, and many do.
            num_trials=trials if minibatch else 2 * trials,
            minibatch=minibatch,
            minibatch_size=_MINIBATCH,
            minibatch_full_eval_steps=_TRIALS_PER_VALIDATION,
            # The program's source says nothing of the agent.
            program_aware_proposer=False,
            view_data_batch_size=max(1, (task.reflector_context or 0) // 3 // size),
        )
    except ValueError as error:
        # Its way to say that every candidate that it tried has had its full validation.
        if "No valid program found" not in str(error):
            raise


def _passed(example: Any, prediction: Any, trace: Any = None) -> bool:
    return bool(prediction.passed)


class _BatchedRollouts(BaseCallback):  # type: ignore[misc]
    """Rolls a candidate out on all the cases that DSPy is about to ask for, which it does one at a time."""

    def __init__(self, task: Task, calls: GuardedTask, start: Edit) -> None:
        self._calls, self._start = calls, start
        self.cases = [*task.train, *task.validation]
        """Known by position, since ids may be shared."""
        instructions = task.strategy.instructions if start.instructions is None else start.instructions
        self.signature = dspy.Signature("input -> output", instructions or None)
        self.room = task.context // 2 - tokens_in(instructions)
        """For demos, in tokens."""
        self._coming: list[int] = []
        self._done: dict[tuple[str, int], Rollout] = {}

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def examples(self, numbers: Sequence[int]) -> list[Any]:
        cases = ((number, self.cases[number]) for number in numbers)
        return [dspy.Example(n=n, input=case.input, output=case.expected).with_inputs("n") for n, case in cases]

    def on_evaluate_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        self._coming = [example.n for example in inputs.get("devset") or instance.devset]

    def on_evaluate_end(self, call_id: str, outputs: Any, exception: Any = None) -> None:
        self._coming = []

    def teach(self, predict: Any, train: Sequence[Any]) -> None:
        """Rolls the teacher out on `train`, never showing it the case that it is answering."""
        others = [one.n for one in train if one not in predict.demos]
        batches = [([demo for demo in predict.demos if demo != one], [one.n]) for one in predict.demos]
        batches.append((predict.demos, others))
        self._roll_out([(self._edit(predict.signature, demos), numbers) for demos, numbers in batches if numbers])

    def rollout(self, predict: Any, number: int) -> Rollout:
        edit = self._edit(predict.signature, predict.demos)
        if (key := (edit.model_dump_json(), number)) not in self._done:
            self._roll_out([(edit, self._coming or [number])])
        return self._done[key]

    def _roll_out(self, batches: Sequence[tuple[Edit, list[int]]]) -> None:
        results = self._calls.roll_out([(edit, [self.cases[n] for n in numbers]) for edit, numbers in batches])
        for (edit, numbers), result in zip(batches, results, strict=True):
            key = edit.model_dump_json()
            self._done |= {(key, number): rollout for number, rollout in zip(numbers, result, strict=True)}

    def _edit(self, signature: Any, demos: Sequence[Any]) -> Edit:
        examples, room = [], self.room
        for demo in demos:
            if demo.output.strip() and (size := _TOKENS_PER_DEMO + tokens_in(demo.input, demo.output)) <= room:
                examples.append(Example(input=demo.input, output=demo.output))
                room -= size
        edit = self._start.but(examples=examples) if examples else self._start
        unchanged = signature.instructions == self.signature.instructions
        return edit if unchanged else edit.but(instructions=signature.instructions)


class _Program(dspy.Module):  # type: ignore[misc]
    """The agent as a DSPy module."""

    def __init__(self, rollouts: _BatchedRollouts) -> None:
        super().__init__()
        self.rollouts = rollouts
        self.predict = dspy.Predict(rollouts.signature)
        """Never called: it holds the instructions and demos."""

    def forward(self, n: int) -> Any:
        rollout = self.rollouts.rollout(self.predict, n)
        # Bootstrapping makes its demos from the trace.
        dspy.settings.trace.append((self.predict, {"input": rollout.case.input}, {"output": rollout.output}))
        return dspy.Prediction(output=rollout.output, passed=rollout.passed)


class _Mipro(dspy.MIPROv2):  # type: ignore[misc]
    """MIPROv2, which also works without a reflector."""

    def _propose_instructions(self, program: Any, *args: Any, **options: Any) -> dict[int, list[str]]:
        """The instructions to try: only the program's own, where no reflector gave another in DSPy's format."""
        if self.num_instruct_candidates == 1:
            return {0: [program.predict.signature.instructions]}
        proposed = super()._propose_instructions(program, *args, **options)[0]
        return {0: list(dict.fromkeys(text for text in proposed if text.strip()))}


class _Lenient(dspy.ChatAdapter):  # type: ignore[misc]
    """A chat adapter that survives a reply out of format."""

    def parse(self, signature: Any, completion: str) -> Any:
        """Reads such a reply as empty. DSPy would ask again in JSON, and then give up the whole search."""
        try:
            return super().parse(signature, completion)
        except dspy.AdapterParseError:
            return dict.fromkeys(signature.output_fields, "")


class _Reflector:
    """The task's reflector, as the engine of a `dspy.BaseLM`."""

    def __init__(self, task: Task, calls: GuardedTask) -> None:
        self._calls, self._room = calls, (task.reflector_context or 0) * 3 // 4

    def complete(self, request: Any) -> Any:
        messages = [{"role": "system", "content": request.system}]
        messages += [{"role": one.role, "content": one.text} for one in request.messages]
        fits = tokens_in(*(message["content"] for message in messages)) <= self._room
        reply = self._calls.reflect([messages])[0] if fits else None
        message = lm15.Message.assistant(reply or "No reply.")
        return lm15.Response(id=None, model=request.model, message=message, finish_reason="stop", usage=lm15.Usage())
