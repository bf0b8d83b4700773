"""Reads an attempt's marks as a row: an `Outcome` for each of its suite's planned marks."""

from collections import Counter
from collections.abc import Sequence

from pact.verdicts.tally import Outcome
from pact_grid.protocol.plan import SuitePlan
from pact_grid.runlog.records import AttemptRecord

_PASSED, _FAILED = bytes([Outcome.PASSED]), bytes([Outcome.FAILED])
_OF_BITS = bytes({ord("1"): Outcome.PASSED, ord("0"): Outcome.FAILED}.get(code, Outcome.ERROR) for code in range(256))


class MarkRows:
    """Lays out the marks of one suite's attempts. A check that gave no mark is an `ERROR` in the row."""

    def __init__(self, suite: SuitePlan) -> None:
        marks = suite.all_marks()
        self.width = len(marks)
        self._ids = [mark.id for mark in marks]
        self._unmarked = bytes([Outcome.ERROR]) * self.width
        self._checks: dict[str, list[int]] = {}
        for place, use in enumerate(suite.checks):
            self._checks.setdefault(use.metric, []).append(place)
        owners = [mark.field_of for mark in marks]
        self._fields = {of: (owners.index(of), owners.count(of)) for of in set(owners) if of is not None}
        self._places: dict[tuple[object, ...], list[int | None]] = {}

    def row(self, record: AttemptRecord) -> bytes | bytearray:
        if record.status == "error":
            return self._unmarked
        if self.width == len(record.checks) == 1 and record.checks[0].metric in self._checks:
            return _PASSED if record.checks[0].passed else _FAILED  # Most suites, whose runs this must not slow.
        row, places = bytearray(self._unmarked), self.places(record)
        for place, mark in zip(places, record.checks, strict=True):
            if place is not None:
                row[place] = Outcome.PASSED if mark.passed else Outcome.FAILED
        for place, bits in zip(places, record.fields, strict=False) if record.fields else ():
            start, count = self._fields.get(-1 if place is None else place, (0, 0))
            if len(marks := bits.encode()) == count:
                row[start : start + count] = marks.translate(_OF_BITS)
        return row

    def ids(self, record: AttemptRecord) -> list[str]:
        """What reports call each of the record's `checks`."""
        marks = zip(self.places(record), record.checks, strict=True)
        return [mark.metric if place is None else self._ids[place] for place, mark in marks]

    def failed_ids(self, record: AttemptRecord) -> list[str]:
        if all(mark.passed for mark in record.checks):
            return []
        return [name for name, mark in zip(self.ids(record), record.checks, strict=True) if not mark.passed]

    def places(self, record: AttemptRecord) -> Sequence[int | None]:
        """For each of the record's `checks`, its place among the suite's. None for one of ours, such as `contract`."""
        key = (*[mark.metric for mark in record.checks], *record.passed_over)
        if (places := self._places.get(key)) is None:
            seen, passed_over, places = Counter[str](), iter(record.passed_over), []
            for mark in record.checks:
                alike, number = self._checks.get(mark.metric, ()), seen[mark.metric] + next(passed_over, 0)
                places.append(alike[number] if 0 <= number < len(alike) else None)
                seen[mark.metric] += 1
            self._places[key] = places
        return places
