"""What a valid workspace may still get wrong, so that a verdict means less than it seems to."""

import re
from collections.abc import Collection, Iterator

from pact.errors import suggestion
from pact.evals.cases import CaseSet
from pact.evals.check import quoted
from pact.ir.agent import BASE, RAW
from pact.ir.strategy import Strategy
from pact.ir.strategy_builder import variables_of, variant_of, with_members
from pact.ir.variables import placeholders_in
from pact.ir.workspace import Workspace
from pact.loader import LoadedWorkspace
from pact.loader.headers import folded
from pact_grid.plan.examples import with_pools
from pact_grid.protocol.plan import Plan
from pact_grid.protocol.text import counted

_LIKE_A_NAME = re.compile(r"[^\W\d]")
_SINGLE_BRACES = re.compile(r"(?<!\{)\{ *([^{}\n]+?) *\}(?!\})")


def untested(loaded: LoadedWorkspace) -> Iterator[str]:
    """What a run of the whole workspace leaves out."""
    workspace = loaded.workspace
    listed = {suite for agent in workspace.agents.values() for suite in agent.contract.evals}
    for name in workspace.evals:
        if name not in listed:
            yield f"no agent's `contract.evals` names the suite `{name}`, so it is not run"
    variants = [each for agent in workspace.agents.values() for each in (agent, *agent.variants.values())]
    members = {name for each in variants for name in (each.team, *(each.members or ())) if isinstance(name, str)}
    for name, agent in workspace.agents.items():
        if listed and not agent.contract.evals and name not in members:
            yield f"the agent `{name}` has no `contract.evals`, so it is not tested"


def unfilled_placeholders(loaded: LoadedWorkspace, agent: str, variant: str) -> Iterator[str]:
    """Each placeholder that a model would get as it is written, and each variable that has no placeholder.

    With `variables: []`, braces are what the user means.
    """
    workspace = loaded.workspace
    if agent not in workspace.agents or variant not in (BASE, RAW, *workspace.agents[agent].variants):
        return
    suites = (loaded.cases[suite] for suite in workspace.agents[agent].contract.evals if suite in loaded.cases)
    columns = {folded(name) for cases in suites for name in cases.columns}
    strategies = list(with_members(workspace, agent, variant_of(workspace, agent, variant)))
    for name in _unused_variables(workspace, agent) if any(each.variables for each in strategies) else ():
        yield f"no instructions of `{agent}` have `{{{{ {name} }}}}`, so the model never sees that variable"
    for each in strategies:
        declared = each.variables or ()
        for name in dict.fromkeys(_SINGLE_BRACES.findall(each.instructions or "")) if each.variables != () else ():
            if name in declared or folded(name) in columns:
                cause = f"`{{{name}}}` in the instructions of `{agent}` reaches the model as it is written"
                yield f"{cause}; write `{{{{ {name} }}}}`{'' if name in declared else ', and list it in `variables`'}"
        for name in placeholders_in(each.instructions or "") if each.variables != () else ():
            if name not in declared and _LIKE_A_NAME.match(name):
                cause = f"`{{{{ {name[:60]} }}}}` in the instructions of `{agent}` reaches the model as it is written"
                yield f"{cause}; list it in `variables`{'' if declared else ', or write `variables: []` to keep it'}"
        texts = [text for example in each.fixed_examples for text in (example.input, example.output)]
        for name in sorted(set(declared).intersection(placeholders_in("\n".join(texts))) if declared else ()):
            yield f"`{{{{ {name} }}}}` is filled in only in the instructions of `{agent}`, not in its examples"


def _unused_variables(workspace: Workspace, agent: str) -> list[str]:
    """Those that the agent declares, and that none of its variants and members has in its instructions."""
    variants = (variant_of(workspace, agent, name) for name in (BASE, *workspace.agents[agent].variants))
    texts = (each.instructions or "" for variant in variants for each in with_members(workspace, agent, variant))
    return sorted(variables_of(workspace, agent).difference(*map(placeholders_in, texts)))


def unreachable_answers(loaded: LoadedWorkspace, agents: Collection[str]) -> Iterator[str]:
    """The first case of each suite that expects an answer which the agent is not allowed to give."""
    for name in agents:
        contract = loaded.workspace.agents[name].contract
        allowed = {str(answer).strip().casefold() for answer in (contract.io.output_schema() or {}).get("enum", ())}
        for suite in contract.evals if allowed else ():
            checks = loaded.suite_settings(suite).checks or ()
            if not any(check.metric == "equals" and not check.model_extra for check in checks):
                continue
            cases = loaded.cases[suite]
            wanted = (case.expected for case in cases.scored_cases())
            if odd := next((text for text in wanted if text.strip().casefold() not in allowed), None):
                fix = suggestion(odd, sorted(allowed))
                yield f"`{suite}` expects {quoted(odd, 60)}, which `{name}`'s `contract.io` does not allow; {fix}"


def doubtful_cases(loaded: LoadedWorkspace, suite: str, cases: CaseSet) -> Iterator[str]:
    if (written := loaded.workspace.evals.get(suite)) and written.caveat:
        yield f"`{suite}`: {written.caveat}"
    if cases.waiting:
        yield f"`{suite}` leaves out {counted(len(cases.waiting), 'promoted row')}; {cases.waiting[0]}"


def left_out_examples(loaded: LoadedWorkspace, agent: str, strategy: Strategy) -> Iterator[str]:
    for pool in with_pools(loaded, agent, strategy).pools.values():
        if pool.tested:
            rows = f"{counted(len(pool.tested), 'row')}, such as {quoted(min(pool.tested), 60)}"
            yield f"`{agent}` takes no example whose input is a test case's, and so leaves out {rows}"


def never_reused(plan: Plan) -> Iterator[str]:
    """One warning for all the live tools that have no `revision`."""
    cells = (cell for cell in plan.cells if cell.reusable and not (cell.unsupported or cell.slo.is_timed))
    tools = (each for cell in cells for each in plan.toolsets.get(cell.toolset or "", {}).values())
    if names := sorted({f"`{each.entry}`" for each in tools if each.live and not each.tool.revision}):
        fix = 'give the tool `revision: "1"`, and change that when its results may change'
        yield f"trials that call {' or '.join(names)} live are asked again in every run; to reuse them, {fix}"
