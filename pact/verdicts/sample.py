"""What a proof must allow for besides the marks: cases that add no evidence, rival cells, and a judge's errors."""

from dataclasses import dataclass, replace
from functools import cached_property

from pact.verdicts.intervals import ALPHA
from pact.verdicts.judge_error import JudgeError

COPY = 1
"""An earlier row of the suite has the same input."""
SHOWN = 2
"""The strategy shows the model this input, as an example or in its instructions."""
TRAINED = 3
"""A model was fine-tuned on this input. The test was then not held out, so the other cases prove no PASS either."""


@dataclass(frozen=True)
class Sample:
    """A cell's cases as a sample. Each field has a byte for every case, in the shared order, or is empty."""

    spare: bytes = b""
    """`COPY`, `SHOWN` or `TRAINED` for a case that adds no evidence, and 0 for an independent one."""
    commonest: bytes = b""
    """1 for the cases with the commonest label, in `expected` or the columns that checks read. Empty if none differ."""

    def is_spare(self, position: int) -> bool:
        return position < len(self.spare) and self.spare[position] != 0

    def with_trained(self, trained: bytes) -> "Sample":
        """`trained` has 1 for each case that a model was fine-tuned on, or is empty."""
        pairs = zip(trained, self.spare or bytes(len(trained)), strict=False)
        return replace(self, spare=bytes(TRAINED if found else own for found, own in pairs)) if trained else self

    def independent(self, outcomes: bytearray, repeats: int) -> bytearray:
        """The outcomes of the independent cases, among those of the first cases."""
        if not self.spare:
            return outcomes
        kept = (position for position in range(len(outcomes) // repeats) if not self.is_spare(position))
        return bytearray().join(outcomes[position * repeats : (position + 1) * repeats] for position in kept)

    @cached_property
    def constant_score(self) -> float:
        """What always giving the commonest expected answer would score."""
        return self.commonest.count(1) / len(self.commonest) if self.commonest else 0


@dataclass(frozen=True)
class ProofSettings:
    """How strict a cell's proof must be."""

    sample: Sample = Sample()
    level: float = ALPHA
    """The cell's part of the 5% chance of a wrong proven PASS, which it shares with its rivals."""
    judge_error: JudgeError | None = None
    bars: int = 1
    """How many bars the cell must reach, its own included."""
    candidates: int | None = None
    """How many share the 5%, those of earlier commands included. None in a run whose plan does not say."""

    @property
    def fail_level(self) -> float:
        """A miss of any bar fails the cell, so the bars share the 5% chance of a wrong proven FAIL."""
        return ALPHA / self.bars

    def of_one_mark(self, judged: bool) -> "ProofSettings":
        """The settings for one check or field alone. A judge's errors bear only on a mark that the judge gave."""
        return replace(self, sample=Sample(self.sample.spare), judge_error=self.judge_error if judged else None)

    def to_pass(self, bar: float) -> tuple[float, float]:
        """The rate of passing marks that must be beaten, and how much of `level` is spent on bounding the judge."""
        if self.judge_error is None:
            return bar, 0
        return bar + (1 - bar) * self.judge_error.most_wrong_passes(self.level / 2), self.level / 2

    def to_fail(self, bar: float) -> tuple[float, float]:
        """As `to_pass`, the rate that the marks must stay under. Nobody picks a FAIL from rival cells."""
        if self.judge_error is None:
            return bar, 0
        return bar * (1 - self.judge_error.most_wrong_fails(self.fail_level / 2)), self.fail_level / 2
