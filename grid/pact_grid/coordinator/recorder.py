"""The coordinator's record of a run that is under way."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from pact.evals.cases import CaseSet, case_from
from pact.harness.events import TrialError
from pact.verdicts.tally import Outcome, Tally
from pact_grid.coordinator.queues import TrialId
from pact_grid.plan.needs import TrialNeed, needs_of
from pact_grid.plan.reuse_check import ProbedServers, ReuseCheck
from pact_grid.protocol.messages import TrialJob, TrialResult
from pact_grid.protocol.plan import Plan
from pact_grid.runlog.attempts import Attempt
from pact_grid.runlog.chain import LogWriter
from pact_grid.runlog.mark_rows import MarkRows
from pact_grid.runlog.records import (
    AttemptRecord,
    EngineRecord,
    MemoryRecord,
    StepsRecord,
    decode,
    encode,
    to_grade_again,
)
from pact_grid.runlog.unfinished import UnfinishedTrials
from pact_grid.store.reuse import ReuseIndex
from pact_hardware.meter import PeakMemory


class RunRecorder:
    """Turns trials into jobs, and results into log entries and tallies."""

    def __init__(
        self,
        plan: Plan,
        cases: Mapping[str, CaseSet],
        tallies: Sequence[Tally],
        log: LogWriter,
        index: ReuseIndex | None,
        unfinished: UnfinishedTrials | None = None,
    ) -> None:
        self.plan = plan
        self.tallies = tallies
        self.needs: Sequence[bytearray] = ()
        self.cases = cases
        self.recorded = 0
        """How many attempts this command has logged."""
        self.case_size = max((each.characters // max(len(each), 1) for each in cases.values()), default=0)
        """The mean characters of a case, in the suite where those are the most."""
        self.busy_seconds = 0.0
        """As the worker that answered last has told them."""
        self._log = log
        self._index = index
        self._unfinished = unfinished or UnfinishedTrials()
        self._peaks: dict[int, PeakMemory] = {}
        self._rows = {name: MarkRows(suite) for name, suite in plan.suites.items()}

    def find_needs(self, servers: ProbedServers) -> ReuseCheck:
        """Works out `needs` from the earlier runs. The check says which hosted servers that relies on."""
        check = ReuseCheck(self._index, servers)
        self.needs = needs_of(self.plan, self.cases, self.tallies, self._index, check)
        return check

    def job(self, cell: int, trial: int) -> TrialJob:
        position, repeat = divmod(trial, self.tallies[cell].repeats)
        case = self.cases[self.plan.cells[cell].suite][position]
        if self.needs[cell][trial] != TrialNeed.ANSWER and self._index:
            run, line = self._index.fetch(self.plan.cells[cell].key, case_from(case).key, repeat)
            is_graded = self.needs[cell][trial] == TrialNeed.COPY
            return TrialJob(cell, trial, case, None, run, line if is_graded else to_grade_again(line))
        known = self._unfinished.get((cell, trial))
        return TrialJob(cell, trial, case, known.to_json() if known else None)

    def record_steps(self, entries: Sequence[bytes]) -> None:
        records = [cast(StepsRecord, decode(entry)) for entry in entries]
        self._log.append(entries, sync=any(record.body.begun for record in records))
        for record in records:
            self._unfinished.add_steps(record)

    def record(self, results: Iterable[TrialResult]) -> None:
        entries = []
        for cell, trial, outcome, entry in results:
            if entry is not None and self.tallies[cell].record(trial, outcome, self._marks(cell, entry)):
                entries.append(entry)
                if self._unfinished and outcome != Outcome.ERROR:
                    self._unfinished.pop((cell, trial), None)
        if entries:
            self._log.append(entries)
            self.recorded += len(entries)

    def _marks(self, cell: int, entry: bytes) -> Sequence[int]:
        """An entry is decoded only where its marks may stop the cell."""
        if not self.tallies[cell].stops_on_marks:
            return ()
        return self._rows[self.plan.cells[cell].suite].row(cast(AttemptRecord, decode(entry)))

    def fail(self, trials: Iterable[TrialId], error: TrialError) -> None:
        """Records trials that no worker will deliver as errors."""
        results = []
        for cell, trial in trials:
            case = case_from(self.cases[self.plan.cells[cell].suite][trial // self.tallies[cell].repeats])
            results.append(TrialResult(cell, trial, Outcome.ERROR, Attempt(cell, trial, case.key, error=error).entry()))
        self.record(results)

    def measured(self, cell: int, peak: PeakMemory, origin: str | None = None) -> None:
        known = self._peaks.get(cell)
        if (highest := peak.joined(known)) != known:
            self._peaks[cell] = highest
            self.note(encode(MemoryRecord(cell, highest.rss_bytes, highest.gpu_bytes, origin)))

    def served(self, binding: str, facts: Mapping[str, Any]) -> None:
        self.note(encode(EngineRecord(binding, dict(facts))))

    def take_over_memory(self) -> None:
        """A cell that reuses answers also takes the peak that was measured when they were made, and on what."""
        for number, (cell, needs) in enumerate(zip(self.plan.cells, self.needs, strict=True)):
            reuses = TrialNeed.COPY in needs or TrialNeed.GRADE in needs
            if self._index and reuses and (known := self._index.peak(cell.key)):
                self.measured(number, *known)
                if facts := self._index.engine(cell.key):
                    self.served(cell.binding, facts)

    def note(self, entry: bytes) -> None:
        """Logs something that is about no one trial, such as a start, a stop or a probe."""
        self._log.append([entry])
