"""Locks a suite's split before a search begins, and deals out the part that the search may see."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from pact.digests import digest
from pact.evals.cases import Case, CaseSet
from pact.evals.overlap import copy_key

_SEED = 0
_DEAL = ("test", "train", "test", "validation", "test", "train", "test", "validation", "test", "train")
_DEAL_WITHOUT_TEST = ("train", "validation", "train", "validation", "train")


@dataclass(frozen=True)
class Split:
    """The cases that a search may see, and the size of the test that it may not."""

    digest: str
    train: Sequence[Case]
    validation: Sequence[Case]
    test_cases: int
    duplicates: tuple[str, ...]
    """The ids of the cases that are kept from the search, because a later split has their input too."""


def folded(text: str) -> str:
    return " ".join(text.casefold().split())


def lock_for(cases: CaseSet) -> dict[str, str]:
    """The suite's lock, with every case in it. What it already holds is never changed."""
    every = list(cases.every_case())
    dealt: dict[str, str] = {}
    if not cases.has_splits:
        dealt = _dealt(every, _DEAL)
    elif not any(case.split == "validation" for case in every):
        tested = {copy_key(case.input) for case in every if case.split == "test"}
        dealt = _dealt([case for case in every if copy_key(case.input) not in tested], _DEAL_WITHOUT_TEST)
    lock: dict[str, str] = {}
    for case in sorted(every, key=lambda case: case.split == "test"):
        lock[case.content] = dealt.get(copy_key(case.input), case.split)
    return dict(sorted((lock | dict(cases.lock)).items()))


def would_resplit(cases: CaseSet) -> bool:
    """Whether locking the suite would change any case's split, and with it the digest of the cases."""
    lock = lock_for(cases)
    return lock != cases.lock and any(lock[case.content] != case.split for case in cases.every_case())


def lock_file(lock: Mapping[str, str]) -> str:
    # With a prefix, no spreadsheet takes a digest for a number.
    return "case,split\n" + "".join(f"case-{content},{split}\n" for content, split in lock.items())


def split_of(cases: CaseSet) -> Split:
    """The split of a suite that has been locked."""
    every = list(cases.every_case())
    seen = {copy_key(case.input) for case in every if "test" in (case.split, cases.lock.get(case.content))}
    parts, duplicates = {}, []
    for name in ("validation", "train"):
        own = [case for case in every if case.split == name]
        duplicates += [case.id for case in own if copy_key(case.input) in seen]
        parts[name] = tuple(balanced([case for case in own if copy_key(case.input) not in seen], random.Random(_SEED)))
        seen |= {copy_key(case.input) for case in own}
    return Split(digest(dict(cases.lock)), parts["train"], parts["validation"], len(cases), tuple(duplicates))


def balanced(cases: Sequence[Case], draw: random.Random) -> list[Case]:
    """The cases, shuffled so that every prefix has each expected answer in about its share."""
    spread = [
        ((number + draw.random()) / len(stratum), case)
        for stratum in _strata(cases, draw)
        for number, case in enumerate(stratum)
    ]
    return [case for _, case in sorted(spread, key=lambda pair: pair[0])]


def labels_of(cases: Sequence[Case]) -> list[str]:
    """The expected answers, if they are few enough to be classes."""
    labels = sorted({case.expected.strip() for case in cases})
    return labels if 1 < len(labels) <= len(cases) // 2 and all(labels) else []


def _strata(cases: Sequence[Case], draw: random.Random) -> Iterable[list[Case]]:
    strata: dict[str, list[Case]] = {}
    by_label = bool(labels_of(cases))
    for case in draw.sample(sorted(cases, key=lambda case: case.key), len(cases)):
        strata.setdefault(case.expected.strip() if by_label else "", []).append(case)
    return strata.values()


def _dealt(cases: Sequence[Case], turns: Sequence[str]) -> dict[str, str]:
    """Gives the cases to the splits in turn, by their inputs' `copy_key`, so that duplicates stay together."""
    distinct = list({copy_key(case.input): case for case in sorted(cases, key=lambda case: case.key)}.values())
    ordered = (case for stratum in _strata(distinct, random.Random(_SEED)) for case in stratum)
    return {copy_key(case.input): split for case, split in zip(ordered, cycle(turns))}
