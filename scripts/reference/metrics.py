"""The page on DeepEval's metrics, from the installed DeepEval and the template `metrics.md`."""

from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import Any

import deepeval
import orjson
import yaml

from pact.evals.check import Check
from pact.evals.deepeval.checks import MetricCheck, check_for
from pact.evals.deepeval.metrics import IMAGES, RECORDED, UNSUPPORTED, Metric, installed


def _graph(part: str) -> dict[str, Any]:
    question = {"type": "BinaryJudgementNode", "criteria": "Is a date given?", "evaluation_params": [part]}
    dated, undated = ({"type": "VerdictNode", "verdict": given, "score": 10 * given} for given in (True, False))
    nodes = {"date": question | {"children": ["dated", "undated"]}, "dated": dated, "undated": undated}
    return {"dag": {"nodes": nodes}}


_EXAMPLES: dict[str, dict[str, Any]] = {
    "ConversationalDAG": _graph("content"),
    "ConversationalGEval": {"criteria": "The assistant stays polite."},
    "DAG": _graph("actual_output"),
    "GEval": {"criteria": "The facts agree.", "evaluation_params": ["actual_output", "expected_output"]},
    "JsonCorrectness": {"expected_schema": {"type": "object", "required": ["city"]}},
    "Misuse": {"domain": "banking"},
    "NonAdvice": {"advice_types": ["financial", "legal"]},
    "PatternMatch": {"pattern": "[A-Z]{2}-[0-9]+"},
    "PromptAlignment": {"prompt_instructions": ["Answer in one sentence."]},
    "RoleViolation": {"role": "a bank's clerk"},
    "ToolPermission": {"denied_tools": ["refund"]},
    "TopicAdherence": {"relevant_topics": ["cards", "transfers"]},
}
_GROUPS = ("One answer", "Conversations", "Images", "Recorded calls")


def _group(metric: Metric) -> str:
    return _GROUPS[3 if metric.name in RECORDED else 2 if metric.name in IMAGES else metric.conversational]


def _entry(name: str) -> dict[str, Any]:
    return {"metric": f"deepeval:{name}", **_EXAMPLES.get(name, {})}


def _parameters(kind: type[MetricCheck]) -> Iterator[str]:
    for name, field in kind.model_fields.items():
        if name not in (*Check.model_fields, "judge", "threshold", "include_reason", "strict_mode", "name"):
            plain = field.is_required() or field.default in (None, ())
            yield f"`{name}`" if plain else f"`{name}` ({orjson.dumps(field.default).decode()})"


def _row(metric: Metric) -> str:
    check = check_for(metric.name).model_validate(_entry(metric.name))
    columns = [f"`{name}`" for name in (["expected"] if check.reads_expected else []) + list(check.columns())]
    unanswered = "the passages" if "retrieval_context" in check.needs else "only the case"
    reads = "the answer" if check.needs & {"actual_output", "content"} else unanswered
    cells = [
        f"`deepeval:{metric.name}`",
        "its tool calls" if "tools_called" in check.needs else reads,
        ", ".join(columns),
        "yes" if metric.judged else "no",
        f"{check.threshold:g}",
        ", ".join(_parameters(type(check))),
    ]
    return f"| {' | '.join(cells)} |"


def _section(title: str, metrics: list[Metric]) -> str:
    head = "| Check | Grades | Columns | Judge | Threshold | Further parameters (default) |\n|---|---|---|---|---|---|"
    entries = [_entry(each.name) if each.name in _EXAMPLES else f"deepeval:{each.name}" for each in metrics]
    written = yaml.safe_dump({"checks": entries}, sort_keys=False, default_flow_style=None, width=120)
    return "\n".join([f"### {title}\n", head, *map(_row, metrics), f"\n```yaml\n{written}```"])


def page() -> str:
    metrics = [metric for name, metric in sorted(installed().items()) if name not in UNSUPPORTED]
    sections = (_section(title, [metric for metric in metrics if _group(metric) == title]) for title in _GROUPS)
    return Template(Path(__file__).with_suffix(".md").read_text("utf-8")).substitute(
        version=deepeval.__version__,
        supported=len(metrics),
        total=len(installed()),
        metrics="\n\n".join(sections),
        unsupported="\n".join(f"| {name} | {why} | {instead} |" for name, (why, instead) in UNSUPPORTED.items()),
    )
