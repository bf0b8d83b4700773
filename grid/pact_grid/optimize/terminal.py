"""A campaign's result, for a terminal."""

from collections.abc import Iterator

from rich.text import Text

from pact_grid.optimize.result import Campaign, HoldoutScore, TargetOutcome
from pact_grid.protocol.axes import with_precision
from pact_grid.protocol.text import counted, dollars, span
from pact_grid.report.controls import gain_text
from pact_grid.report.terminal import look_lines, stacked, styled, table, warning

_DIFF_LINES = 40
_COLOURS = {"+": "green", "-": "red"}


def show_campaign(campaign: Campaign) -> Text:
    """What a campaign found for each target, as text for a terminal."""
    by = campaign.optimizer + (f", reflecting with {campaign.reflector}" if campaign.reflector else "")
    lines = [styled(f"Campaign {campaign.campaign}: {campaign.agent} × {campaign.suite}, by {by}", "bold")]
    for outcome in campaign.targets:
        lines += [Text(), *_outcome(outcome)]
    lines += map(styled, look_lines((campaign.suite, each.test_looks) for each in campaign.targets))
    lines += map(warning, campaign.warnings)
    spent = f"{campaign.model_calls:,} of {counted(campaign.budget, 'model call')}"
    lines += [Text(), Text(f"{spent}, {dollars(campaign.spent_usd)}." if campaign.spent_usd else f"{spent}.")]
    lines += [styled(f"wrote {name}") for name in campaign.files]
    if campaign.stopped:
        lines.append(styled(f"Not finished ({campaign.stopped}). The answers so far are kept.", "yellow"))
    return stacked(lines)


def _outcome(outcome: TargetOutcome) -> list[Text]:
    verdict = "ACCEPTED" if outcome.accepted else "NOT ACCEPTED"
    lines = [
        styled(f"{with_precision(outcome.model, outcome.precision)}: {verdict}; {outcome.reason}", "bold underline")
    ]
    winner = outcome.variant or ("cascade" if outcome.fit else f"best of {outcome.candidates}")
    rows = [
        ["", "validation", "test", "95% interval", "verdict"],
        [outcome.baseline, f"{outcome.validation_before:.1%}", *_tested(outcome.before)],
    ]
    if outcome.after or outcome.validation_after != outcome.validation_before:
        rows.append([winner, f"{outcome.validation_after:.1%}", *_tested(outcome.after)])
    if outcome.asked != 0 and outcome.validation_by_examples is not None:
        rows.append(["the examples alone", f"{outcome.validation_by_examples:.1%}", *_tested(None)])
    rows += [[f"control: {name}", "–", f"{score:.1%}", "–", ""] for name, score in outcome.controls.items()]
    lines += table(rows, right=(1, 2))
    lines += map(Text, _what_the_model_adds(outcome))
    if (fit := outcome.fit) and fit.secured:
        found = f"it scores {fit.score:.1%} and hands {fit.escalated:.1%} on to {fit.to}"
        lines.append(styled(f"On the {fit.cases:,} cases that `below: {fit.below}` was fitted on, {found}."))
    if outcome.test_run:
        lines.append(Text(f"The test is run {outcome.test_run}."))
    lines += [styled(f"flagged: {flag}; only the test's score counts", "yellow") for flag in outcome.flags[:3]]
    if diff := outcome.diff.splitlines():
        lines.append(Text())
        lines += [styled(line, _COLOURS.get(line[:1], "")) for line in diff[:_DIFF_LINES]]
    if len(diff) > _DIFF_LINES:
        lines.append(Text(f"… and {len(diff) - _DIFF_LINES} more lines"))
    return lines


def without_the_model(outcome: TargetOutcome) -> Iterator[str]:
    """For a winner that asked no language model: says so, and how the model did by itself."""
    if outcome.asked != 0:
        return
    yield f"The nearest examples gave every answer of the winner, and {outcome.model} was never asked."
    if own := outcome.model_alone:
        shown = f"shown the {counted(own.nearest, 'nearest example')}" if own.nearest else "with another prompt"
        how = f"as `{outcome.baseline}`" if own.is_baseline else shown
        scores = f"{own.validation:.1%} on validation, {how}, where the winner has {outcome.validation_after:.1%}"
        yield f"Of what was tried, the best of {outcome.model} itself is {scores}."


def _what_the_model_adds(outcome: TargetOutcome) -> Iterator[str]:
    if outcome.asked == 0:
        yield from without_the_model(outcome)
    elif gain := outcome.over_control:
        asked = "" if outcome.asked == 1 else f", asked on {outcome.asked:.0%} of the cases,"
        lack = "" if gain.difference > 0 else ", so the model adds nothing"
        yield f"With the model{asked} the winner is {gain_text(gain)}{lack}."
    if outcome.controls_lacking:
        yield f"A control is lacking: {outcome.controls_lacking}."


def _tested(score: HoldoutScore | None) -> list[str]:
    if score is None or score.score is None or score.interval is None:
        return ["–", "–", ""]
    return [f"{score.score:.1%}", span(score.interval), score.verdict]
