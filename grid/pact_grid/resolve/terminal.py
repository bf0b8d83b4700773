"""A resolution, as text for a terminal."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.text import Text

from pact.ir.quantities import show_peak
from pact.verdicts.p_values import more_cases_to_prove, proves, share_p
from pact_grid.optimize.result import Campaign, variant_file
from pact_grid.optimize.terminal import without_the_model
from pact_grid.protocol.text import counted, dollars, percent, span
from pact_grid.report.terminal import stacked, styled, table, warning
from pact_grid.resolve.lock import FILE, Lock, LockEntry
from pact_grid.resolve.program_terminal import program_lines
from pact_grid.resolve.result import AgentResolution, CandidateResult, Exclusion, Resolution, SuiteResult

_MOST_EXCLUSIONS = 15
_MOST_CASES_ADVISED = 10_000


def show_resolution(resolution: Resolution, lock: Lock | None) -> Text:
    """What `resolve` tried for each agent, and what it locked, as text for a terminal."""
    lines: list[Text] = []
    for finding in resolution.agents:
        lines += [*_finding(finding, lock.binding(finding.agent) if lock else None), Text()]
    if resolution.campaigns:
        lines += [*_campaigns(resolution.campaigns), Text()]
    lines += map(warning, resolution.warnings)
    spent = f", {dollars(resolution.spent_usd)} spent" if resolution.spent_usd else ""
    written = f"Wrote {FILE}" if lock else "No lock was written"
    return stacked([*lines, Text(f"{written}. {counted(resolution.model_calls, 'model call')}{spent}.")])


def _campaigns(campaigns: Sequence[Campaign]) -> Iterator[Text]:
    """What `--optimize` found, and what it has changed in the workspace."""
    yield Text("Searches for a better variant", "bold underline")
    for campaign in campaigns:
        (target,) = campaign.targets
        before, after, searched = target.before, target.after, f"{campaign.agent} on {target.model}"
        if target.variant and before and after:
            scores = f"{after.score or 0:.1%} on the test, where `{target.baseline}` scores {before.score or 0:.1%}"
            yield styled(f"{searched}: wrote {variant_file(campaign.agent, target.variant)}, which scores {scores}.")
            yield from (styled(f"  {line}") for line in without_the_model(target))
        else:
            yield styled(f"{searched}: found none; {target.reason}.")
    for suite in dict.fromkeys(campaign.suite for campaign in campaigns):
        scored = f"A search learns from some cases of `{suite}`, so only the others, its test, are scored from now on."
        yield styled(f"{scored} Commit evals/{suite}/splits.csv, which lists both.")


def _finding(finding: AgentResolution, binding: LockEntry | None) -> Iterator[Text]:
    counts = [f"{counted(finding.tried, 'candidate')} tried", f"{len(finding.excluded):,} excluded"]
    counts += [f"{finding.untried:,} not reached"] if finding.untried else []
    yield styled(f"{finding.agent}: {', '.join(counts)}", "bold underline")
    if finding.program:
        yield from (*program_lines(finding.program), Text())
    if finding.baseline:
        yield styled(f"T{str(finding.baseline)[1:]}.")
    rows = [row for each in finding.hearings for row in _rows(each, "")]
    rows += [row for each in finding.others for row in _rows(each, "only for a recommendation")]
    if rows:
        memory = "peak memory" if any(row[5] for row in rows) else ""
        yield from table([["candidate", "suite", "verdict", "score", "interval", memory, ""], *rows], right=[3])
    yield from _exclusions(finding.excluded)
    yield Text()
    yield from _answer(finding, binding)
    yield from (styled(note, "yellow") for note in finding.notes)


def _rows(result: CandidateResult, remark: str) -> Iterator[list[str]]:
    for suite in result.suites:
        notes = [*suite.failing, remark]
        notes += [f"{suite.errors:,} in error, which the proof takes as failed"] if suite.errors else []
        if (kept := suite.retained) and kept.met:
            notes.append(f"keeps {kept.share:.1%} of the baseline's score, and at least {kept.at_least:.1%}")
        if result.verdict == "PASS" and not result.proven and not suite.failing:
            notes.append(_doubt(suite, result))
        yield [
            result.label,
            suite.suite,
            suite.verdict,
            "–" if suite.score is None else percent(suite.score, suite.min_score),
            span(suite.interval) if suite.interval else "–",
            show_peak(result.peak_bytes) if result.peak_bytes else "",
            "; ".join(filter(None, notes)),
        ]


def _doubt(suite: SuiteResult, result: CandidateResult) -> str:
    if suite.p_value >= 1:
        return "not proven"
    could_be_luck = suite.p_value > result.level
    among = " as one of several candidates" if could_be_luck and result.candidates > 1 else ""
    if more := _cases_to_prove(suite, result.level):
        return f"not proven{among}: about {counted(more, 'more case')} would settle it"
    return f"not proven{among}" + (": it could be luck" if could_be_luck else "")


def _cases_to_prove(suite: SuiteResult, level: float) -> int | None:
    """How many more cases would prove the score, if it held. None where the p-value is not the plain binomial's."""
    score, least, passed = suite.score or 0, suite.min_score, math.floor((suite.score or 0) * suite.cases + 1e-9)
    is_plain = not suite.retained and math.isclose(share_p(passed, suite.cases, least), suite.p_value)
    if not is_plain or proves(suite.cases - passed, suite.cases, least, level):
        return None
    more = more_cases_to_prove(score, suite.cases, least, level)
    return more if more and more < _MOST_CASES_ADVISED else None


def _exclusions(excluded: Sequence[Exclusion]) -> Iterator[Text]:
    """One line for each reason. A model that several variants are excluded on for it is named once."""
    alike: dict[str, dict[str, list[Exclusion]]] = defaultdict(lambda: defaultdict(list))
    for each in excluded:
        alike["; ".join(each.reasons)][each.model].append(each)
    for reason, models in list(alike.items())[:_MOST_EXCLUSIONS]:
        names = [model if len(group) > 1 else group[0].label for model, group in models.items()]
        more = f" and {len(names) - 5:,} more" if len(names) > 5 else ""
        yield styled(f"excluded {', '.join(names[:5])}{more}: {reason}", "dim")
    if len(alike) > _MOST_EXCLUSIONS:
        yield Text("… and others; `pact catalog list --where` explains a predicate for every model", "dim")


def _answer(finding: AgentResolution, binding: LockEntry | None) -> Iterator[Text]:
    best = finding.best
    if finding.chosen and best:
        fits = f", in {show_peak(binding.peak_bytes)}" if binding and binding.peak_bytes else ""
        fits += f" ({binding.hardware_class})" if binding and binding.hardware_class else ""
        proof = "proven" if best.proven else "not proven"
        yield styled(f"Use {best.label}: PASS with {best.score:.1%}, {proof}{fits}.", "bold green")
        yield Text(f"Its own run is {best.run}.", "dim")
    elif finding.chosen:
        yield styled(f"Use {finding.chosen.label}: unverified, with no verdict.", "bold yellow")
    elif finding.stopped:
        yield styled(f"Not finished ({finding.stopped}). The answers so far are kept.", "yellow")
    elif finding.program and not best:
        yield Text("No step can move.", "bold red")
    elif not best:
        yield Text("Nothing passes: no candidate could be tried.", "bold red")
    elif best.verdict == "PASS" and not best.proven:
        yield styled(f"Nothing is proven. The best pass is {best.label}, with {best.score:.1%}.", "bold red")
        for suite in best.suites:
            if more := _cases_to_prove(suite, best.level):
                yield styled(
                    f"If its score holds, about {counted(more, 'more case')} in the suite `{suite.suite}` will do."
                )
    elif best.verdict == "PASS":
        yield styled(f"Not locked yet: {best.label} is a PASS with {best.score:.1%}, proven.", "bold yellow")
    else:
        yield styled(f"Nothing passes. The best of {finding.tried:,} tried is {best.label}:", "bold red")
        yield from (styled(f"  {text}") for text in finding.failing)
