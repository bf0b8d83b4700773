"""`pact.run/v1`: for each cell, what ran, on what and how. It comes from the log alone.

`host`, `hardware`, `decoding`, `metrics` and `artifacts` keep the shapes of a format that others read, so their keys
are in camel case.

The keys of a record, and what they hold:

- `cell`, `model`, `result`, `status` → the cell's names and key; source, revision, quantisation and engine; verdict and
  score.
- `digests` → of `weights`, `tokenizer`, `runtime` and `prompt`. The first three are of the lists in `manifests`, which
  give each file's SHA-256; they are null for a hosted model.
- `artifacts` → those lists and the prompt, as an inventory.
- `decoding`, `decoding_unset`, `settings` → the format has no null, so a setting that was left to the server has a
  neutral value and is named in `decoding_unset`.
- `retry_policy`, `attempts` → the rules; and attempts by outcome, calls, retries, and the runs that answers were reused
  from.
- `benchmark` → the cases' and checks' digests, and the `split`. `contamination` is `unknown`, since a run cannot show
  what a model was trained on; `cases_among_examples` counts the cases that the prompt gives away.
- `host`, `network_mode` → the engine's machine, or else the coordinator's. `deny` only where it had no network but
  loopback; otherwise `allowlisted`, which no firewall enforces.
- `hardware`, `metrics` → class, peak and method; time in the model, cost and energy.
- `log_chain`, `digest` → the log's last link, and the record's own digest.
"""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pact.digests import canonical_json, digest, digest_bytes, hex_of
from pact.harness.prompt import offered_tools, opening
from pact.ir.contract import HARDWARE_CLASSES
from pact.ir.strategy import Strategy
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.protocol.plan import Binding, Cell
from pact_grid.results.history import CellHistory, History
from pact_grid.results.report import CellReport
from pact_grid.results.report_builder import build_report
from pact_grid.runlog.records import AttemptRecord, Role
from pact_hardware.classes import hardware_class
from pact_hardware.description import with_identity

_RESULT = {"verdict", "score", "interval", "proven", "cases", "trials", "passed", "failed", "errors", "pending"}
_ROLES = {"weights": "model", "tokenizer": "model", "runtime": "runtime", "prompt": "prompt"}
_NEUTRAL = {"seed": 0, "temperature": 1, "top_p": 1, "max_tokens": 2**20}
"""The format has no null. A setting that was left to the server has this value, and is named in `decoding_unset`."""


@dataclass
class _Work:
    """What a cell's attempts took, errors included."""

    attempts: Counter[str] = field(default_factory=Counter)
    calls: int = 0
    retries: int = 0
    seconds: float = 0
    origins: set[str] = field(default_factory=set)

    def add(self, record: AttemptRecord) -> None:
        self.attempts[record.status] += 1
        if record.origin:
            self.origins.add(record.origin.run)
        for call in record.calls_by(Role.AGENT):
            self.calls += 1
            self.retries += max(call.tries - 1, 0)
            self.seconds += call.seconds


def run_records(log: Path) -> list[dict[str, Any]]:
    """A `pact.run/v1` record for each cell of the run with this log."""
    history = History(log)
    work = [_Work() for _ in history.plan.cells]
    for record in history.attempts():
        work[record.cell].add(record)
    cells = zip(history.plan.cells, history.cells, build_report(history).cells, work, strict=True)
    return [_record(history, *each) for each in cells]


def _record(history: History, cell: Cell, past: CellHistory, result: CellReport, work: _Work) -> dict[str, Any]:
    plan, served = history.plan, history.engines.get(cell.binding, {})
    binding, strategy, suite = plan.bindings[cell.binding], plan.strategies[cell.strategy], plan.suites[cell.suite]
    host = served.get("host") or history.host
    manifests = {name: served[name] for name in _ROLES if name in served}
    prompt = {
        "messages": list(opening(strategy, strategy.output)),
        "tools": offered_tools(strategy),
        "output": strategy.output,
    }
    if "authored_loop" in strategy.features():
        prompt["strategy"] = strategy.behaviour()
    artifacts = {name: _artifact(name, content) for name, content in (manifests | {"prompt": prompt}).items()}
    digests = {name: artifacts[name]["sha256"] if name in artifacts else None for name in _ROLES}
    launch = binding.launch
    record = {
        "schema": "pact.run/v1",
        "run": history.run,
        "status": "cancelled" if result.pending else "failed" if result.errors else "complete",
        "cell": cell.model_dump(include={*CELL_AXES, "key", "strategy"}),
        "benchmark": {
            "cases_digest": suite.cases_digest,
            "checks_digest": suite.checks_digest,
            "split": "test" if history.cases(cell.suite).has_splits else "all",
            # Nobody can tell from a run what a model was trained on.
            "contamination": "unknown",
            "cases_among_examples": _among_examples(history, cell, strategy),
        },
        "model": {
            "kind": "local" if launch else "remote",
            "source": binding.weights or binding.provider or binding.name,
            "revision": launch.revision if launch else binding.revision,
            "quantization": result.quantization,
            "engine": launch and launch.model_dump(include={"engine", "version", "settings", "gpus"}),
        },
        "digests": digests,
        "manifests": manifests,
        "artifacts": list(artifacts.values()),
        "decoding": _decoding(strategy),
        "decoding_unset": [name for name in _NEUTRAL if name not in strategy.decoding()],
        "settings": strategy.decoding(),
        "retry_policy": _retry_policy(binding, strategy),
        "attempts": {
            **{status: work.attempts[status] for status in ("passed", "failed", "error")},
            "calls": work.calls,
            "retries": work.retries,
            "reused": past.reused,
            "reused_from": sorted(work.origins),
        },
        "network_mode": host and host["environment"]["networkMode"],
        "host": host,
        "hardware": _hardware(past),
        "metrics": _metrics(past, result, work),
        "result": result.model_dump(mode="json", include=_RESULT),
        "log_chain": history.last.chain.decode(),
    }
    return record | {"digest": digest(record)}


def _artifact(name: str, content: Any) -> dict[str, Any]:
    """Describes one artifact. Weights are larger than one may be, so theirs is the list of their files."""
    data = canonical_json(content)
    return {
        "key": f"bundle:{name}.json",
        "scope": "bundle",
        "path": f"{name}.json",
        "sha256": hex_of(digest_bytes(data)),
        "bytes": len(data),
        "mediaType": "application/json",
        "role": _ROLES[name],
        "mode": "0644",
    }


def _among_examples(history: History, cell: Cell, strategy: Strategy) -> int:
    """How many scored cases the prompt itself gives away."""
    shown, cases = {example.input.strip().casefold() for example in strategy.examples}, history.cases(cell.suite)
    return sum(case.input.strip().casefold() in shown for case in cases.scored_cases()) if shown else 0


def _decoding(strategy: Strategy) -> dict[str, Any]:
    settings: dict[str, Any] = _NEUTRAL | strategy.decoding()
    return with_identity(
        {
            "seed": settings["seed"],
            "temperatureMicros": round(settings["temperature"] * 1e6),
            "topPMicros": max(round(settings["top_p"] * 1e6), 1),
            "topK": 0,
            "maxOutputTokens": settings["max_tokens"],
            "stop": list(settings.get("stop", ())),
            "responseFormat": "tool-calls" if strategy.functions else "json" if strategy.output else "text",
        }
    )


def _retry_policy(binding: Binding, strategy: Strategy) -> dict[str, Any]:
    return {
        "max_tries": binding.retries + 1,
        "backoff": "exponential",
        "retried": ["network", "server"],
        "timeout_seconds": binding.timeout,
        "output_retries": strategy.output_retries,
    }


def _hardware(past: CellHistory) -> dict[str, Any]:
    """The claim on memory. `pact measure` has the last word on a cell that it ran."""
    held, method = past.peak.total if past.peak else None, "measured-peak-rss"
    if past.measured:
        held, method = past.measured["peak_bytes"], past.measured["evidence"]
    if not held or held > max(HARDWARE_CLASSES.values()):
        held, method = None, "not-claimed"
    return {
        "classId": hardware_class(held) if held else None,
        "combinedResidentBytes": held,
        "evidenceArtifact": "bundle:run.jsonl" if held else None,
        "evidenceIdentitySha256": past.memory_chain if held else None,
        "measurementMethod": method,
    }


def _metrics(past: CellHistory, result: CellReport, work: _Work) -> dict[str, Any]:
    joules = past.measured and past.measured["energy_joules"]
    return {
        "includedInQualityScore": False,
        "modelLatencyNs": round(work.seconds * 1e9) if work.calls else None,
        "providerQueueNs": None,
        "apiCostMicrounits": None if result.cost_usd is None else round(result.cost_usd * 1e6),
        "currency": None if result.cost_usd is None else "USD",
        "energyMicrojoules": round(joules * 1e6) if joules else None,
        # Only a call's last try is timed, and a price or a whole machine's energy is no reading of this cell.
        "measurementCompleteness": (
            "unavailable" if not work.calls else "estimated" if work.retries or result.cost_usd or joules else "exact"
        ),
    }
