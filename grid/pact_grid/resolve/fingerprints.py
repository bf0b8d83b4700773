"""Digests of all in a workspace that a binding's verdict rests on. They need no model, key or engine."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pact.digests import digest, digest_bytes
from pact.evals.cases import SPLITS, CaseSet, CaseSetBuilder
from pact.ir.profile import overlay
from pact.loader import LoadedWorkspace
from pact.loader.code_files import files_beside_app, files_run_by, runs_code, source_run_by
from pact_catalog.hosted import described
from pact_grid.asking import one_candidate
from pact_grid.engines.digests import part_of
from pact_grid.engines.lora import describe_lora
from pact_grid.engines.weights import WeightsError
from pact_grid.plan.bindings import lora_path
from pact_grid.plan.embedders import embedder_for
from pact_grid.plan.examples import with_pools
from pact_grid.plan.judge_errors import judge_error
from pact_grid.plan.judges import judges_of, with_judges
from pact_grid.plan.matrix import Candidate, Selection
from pact_grid.plan.training_data import training_file
from pact_grid.plan.users import simulated_user

_FORMER_SPLITS = (dict.fromkeys(SPLITS, ""), {"validation": "train"}, {"validation": "train", "test": ""})
"""What each split was called before the lock: in a suite that named none, `train` and `test`, or only `train`."""


def strategy_digest(loaded: LoadedWorkspace, candidate: Candidate) -> str:
    # A field that was added later counts only where it is set, so that earlier locks stay valid.
    unset = {name for name in ("headers", "api_key_header") if not getattr(candidate.remote, name, None)}
    remote = candidate.remote.model_dump(mode="json", exclude={"limits", *unset}) if candidate.remote else None
    described = {path: dict(toolset.descriptions) for path, toolset in candidate.toolsets.items()}
    written = [described, tool_digests(loaded, candidate), remote]
    written += [model_digest(loaded, name) for name in candidate.other_models]
    if embedder := embedder_for(loaded, candidate.strategy):
        written += [model_digest(loaded, embedder), loaded.catalog[embedder].context]
    written += [digest_bytes(path.read_bytes()) for path in files_beside_app(candidate.strategy.app, loaded.root)]
    strategy = with_pools(loaded, candidate.agent, candidate.strategy).strategy
    return digest([_with_code(loaded, loaded.root, strategy.behaviour()), *written])


def program_digests(loaded: LoadedWorkspace, agent: str) -> dict[str, str]:
    """A digest of the source of an app that has steps, less the data that its command names. Empty if none is here."""
    if not ((app := loaded.workspace.agents[agent].app) and app.steps):
        return {}
    named = source_run_by(app.command, (loaded.root / (app.folder or "")).resolve())
    source = [digest_bytes(path.read_bytes()) for path in named]
    return {"program": digest(source)} if source else {}


def tool_digests(loaded: LoadedWorkspace, candidate: Candidate) -> dict[str, str]:
    return {
        name: digest(_with_code(loaded, loaded.home_of(tool), {"tools": {name: tool.data()}}))
        for name, tool in candidate.tools.items()
    }


def model_digest(loaded: LoadedWorkspace, name: str) -> str:
    """A digest of a model without its figures, which order and filter candidates and change no answer."""
    model = loaded.catalog[name]
    serving = overlay(loaded.profile.serving, model.serving) if model.weights else None
    served = serving.model_dump(include={"context", "dtype", "tool_parser"}) if serving else None
    abilities = map(model.capabilities.get, ("tool_calling", "structured_output"))
    optional = model.known_quirks(), model.extra_body, serving and serving.flags, model.trained_on
    return digest([model.identity(), served, *abilities, *filter(None, optional)])


def running_digests(loaded: LoadedWorkspace, candidate: Candidate) -> dict[str, str]:
    """Digests of what is run, and of the contract that it is held to."""
    contract = loaded.workspace.agents[candidate.agent].contract
    model = None if candidate.remote else described(loaded.catalog[candidate.model])
    price = model.price() if model and contract.slo.cost else None
    later = [described(loaded.catalog[name]).price() for name in candidate.escalates_to if contract.slo.cost]
    prices = [each and each.uncached() for each in (price, *later)]
    suites = {name: loaded.suite_settings(name).data() for name in contract.evals}
    return {
        "strategy": strategy_digest(loaded, candidate),
        "model": digest([model and model_digest(loaded, candidate.model), *prices]),
        "contract": digest([contract.data(), suites]),
        **({"precision": digest(candidate.precision)} if candidate.precision else {}),
        **_tuning_digests(loaded, [*([candidate.model] if model else []), *candidate.other_models]),
    }


def _tuning_digests(loaded: LoadedWorkspace, models: Sequence[str]) -> dict[str, str]:
    """Digests of the models' LoRAs and training files. Those not on this machine are left out, as weights are."""
    found = {}
    with suppress(WeightsError):
        found["lora"] = [describe_lora(path).digest for name in models if (path := lora_path(loaded, name))]
    with suppress(OSError):
        found["trained_on"] = [part_of(file)["sha256"] for name in models if (file := training_file(loaded, name))]
    return {part: digest(each) for part, each in found.items() if each}


def grading_digests(loaded: LoadedWorkspace, candidate: Candidate) -> dict[str, str]:
    """Digests of the cases, and of what grades them. The workspace must have been loaded as for an eval."""
    suites, checks = loaded.workspace.agents[candidate.agent].contract.evals, []
    for name in suites:
        settings = with_judges(loaded, name, loaded.suite_settings(name), None)
        judges = [[model_digest(loaded, judge), loaded.profile.judge_settings.data()] for judge in judges_of(settings)]
        judges += [[asdict(error)]] if (error := judge_error(loaded, name, settings)) else []
        if loaded.cases[name].scripted and (user := loaded.workspace.models.user):
            judges.append([model_digest(loaded, user), simulated_user(loaded.profile).data()])
        uses = [use.data() for use in settings.checks or ()]
        checks.append([_with_code(loaded, loaded.root, {"checks": uses}), judges])
    entries = {name.rpartition("/")[2] for name in candidate.tools}
    recorded = {name: each.data() for name, each in loaded.workspace.recordings.items() if name in entries}
    cases = cases_digest(loaded.cases[name].digest for name in suites)
    return {
        "cases": cases,
        "recordings": digest(recorded),
        "checks": digest(checks),
        **_step_digests(loaded, candidate),
    }


def _step_digests(loaded: LoadedWorkspace, candidate: Candidate) -> dict[str, str]:
    """Of what an app's bound steps are held to on their own."""
    steps, found = candidate.strategy.app.steps.values() if candidate.strategy.app else (), []
    for agent in (loaded.workspace.agents[step.agent] for step in steps if step.is_bound):
        suites = [[loaded.suite_settings(name).data(), loaded.cases[name].digest] for name in agent.contract.evals]
        found.append([agent.model, agent.contract.data(), suites])
    return {"steps": digest(found)} if found else {}


def cases_digest(of_each_suite: Iterable[str]) -> str:
    """One digest of several suites' cases. A run's log gives it too, which ties a lock to the cases that were run."""
    return digest([*of_each_suite])


def suites_split_since(loaded: LoadedWorkspace, agent: str, locked: str | None) -> list[str]:
    """The suites whose `splits.csv` alone sets an agent's cases apart from the digest `locked`. Else empty."""
    now = {name: loaded.cases[name].digest for name in loaded.workspace.agents[agent].contract.evals}
    split = [name for name in now if loaded.cases[name].lock]
    for former in _FORMER_SPLITS:
        then = {name: _digest_with_splits(loaded.cases[name], former) for name in split}
        for names in (*([name] for name in split), split):
            if cases_digest((now | {name: then[name] for name in names}).values()) == locked:
                return names
    return []


def _digest_with_splits(cases: CaseSet, renamed: Mapping[str, str]) -> str:
    builder = CaseSetBuilder()
    for case in cases.every_case():
        builder.restore(case._replace(split=renamed.get(case.split, case.split)))
    return builder.finish().digest


def baseline_candidate(loaded: LoadedWorkspace, agent: str, model: str, variant: str) -> Candidate:
    """The baseline as a candidate. A pin does not reach it, since it is never locked."""
    return replace(one_candidate(loaded, agent, Selection(variants=[variant], models=[model])), pinned=None)


def baseline_digest(loaded: LoadedWorkspace, agent: str, model: str, variant: str) -> str:
    candidate = baseline_candidate(loaded, agent, model, variant)
    return digest([strategy_digest(loaded, candidate), model_digest(loaded, model)])


def _with_code(loaded: LoadedWorkspace, root: Path, data: dict[str, Any]) -> list[Any]:
    """`data`, with digests of the code that it runs and of what `include` names, which any code may read."""
    included = [loaded.included_digests] if loaded.workspace.include and runs_code(data) else []
    return [data, [digest_bytes(path.read_bytes()) for path in files_run_by(data, root)], *included]
