"""Arguments and flags that several commands share. A flag's value is taken as typed: none is split."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from pact.errors import refusal
from pact_grid import api
from pact_grid.cli.flag_sets import FlagSet

WorkspacePath = Annotated[
    Path | None,
    Argument(metavar="[PATH]", help="A workspace, or an agent's file. By default, the one around the current folder."),
]
RunId = Annotated[
    str | None, Argument(metavar="[RUN]", help="A run's id, or the start of one. By default, the latest run.")
]
Folder = Annotated[
    Path | None, Option("-C", metavar="PATH", help="Use the workspace around PATH, not that around the current folder.")
]
StoreFolder = Annotated[
    Path | None, Option("--store", metavar="DIR", help="Keep runs here, not in the workspace's `.pact/`.")
]
TextFormat = Annotated[
    Literal["terminal", "md"], Option("--format", help="`md` writes Markdown, as for a pull request.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Gate = Annotated[bool, Option("--gate", help="Exit with 1 unless every cell is a PASS.")]
ProfileName = Annotated[
    str | None,
    Option(
        "--profile",
        metavar="NAME",
        help="Apply a profile: one of the workspace's, or a built-in one such as `embedded-s`.",
    ),
]
Predicate = Annotated[
    str | None,
    Option("--where", metavar="EXPR", help="Only models that satisfy this, such as `MMLU > 60 && context >= 32k`."),
]
Strict = Annotated[
    bool, Option("--strict", help="Treat a model's measured figure as unknown unless its provenance is given.")
]

Agents = Annotated[list[str] | None, Option("--agent", metavar="NAME", help="Only this agent. Repeatable.")]
Variants = Annotated[list[str] | None, Option("--variant", metavar="NAME", help="Only this variant. Repeatable.")]
Models = Annotated[list[str] | None, Option("--model", metavar="ID", help="Only this model. Repeatable.")]
Precisions = Annotated[
    list[str] | None,
    Option(
        "--precision", metavar="NAME", help="The precision of the weights, such as bf16, q8_0 or q4_k_m. Repeatable."
    ),
]
OnePrecision = Annotated[
    str | None,
    Option("--precision", metavar="NAME", help="The precision of the weights, such as bf16, q8_0 or q4_k_m."),
]
Adapters = Annotated[
    list[str] | None, Option("--adapter", metavar="NAME", help="Only this framework's adapter. Repeatable.")
]
OneVariant = Annotated[str | None, Option("--variant", metavar="NAME", help="The agent's variant. By default, `base`.")]
LockedVariant = Annotated[
    str | None, Option("--variant", metavar="NAME", help="The variant. By default, the locked one, or else `base`.")
]
LockedModel = Annotated[
    str | None, Option("--model", metavar="ID", help="The model. By default, the locked one, or else the agent's own.")
]
OneAdapter = Annotated[
    str | None, Option("--adapter", metavar="NAME", help="The framework's adapter. By default, `reference`.")
]
Suites = Annotated[list[str] | None, Option("--suite", metavar="NAME", help="Only this suite. Repeatable.")]
EngineName = Annotated[
    str,
    Option(
        "--engine",
        metavar="NAME",
        help="What serves weights: llama.cpp, transformers or vllm. `auto` takes the fastest installed.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a model setting, as in `temperature=0.7`. Repeatable."),
]
JudgeName = Annotated[
    str | None, Option("--judge", metavar="ID", help="Judge with this model, in place of the workspace's judges.")
]
AllowedTools = Annotated[
    list[str] | None,
    Option("--allow-tool", metavar="NAME", help="Let the eval really call this tool, whatever it changes. Repeatable."),
]
Fresh = Annotated[bool, Option("--fresh", help="Ask the model again, and reuse no earlier answer.")]
Cases = Annotated[list[str] | None, Option("--case", metavar="ID", help="Only the case with this id. Repeatable.")]
Limit = Annotated[
    int | None,
    Option(
        "--limit",
        min=1,
        metavar="N",
        help="Only N cases of each suite, the same each time. A part of a suite gives no PASS.",
    ),
]
Failed = Annotated[bool, Option("--failed", help="Only the cases that failed or were in error when last run.")]

Ray = Annotated[
    str | None,
    Option(
        "--ray",
        metavar="local|off|ADDRESS",
        help="Run on a Ray of this machine, in one process, or on the Ray at ADDRESS. By default, `local` if a "
        "model is served on a GPU, or `--workers` is above 1.",
    ),
]
Workers = Annotated[
    int | None,
    Option(
        "--workers",
        min=1,
        max=4096,
        metavar="N",
        help="How many worker processes call hosted models. Each engine has its own.",
    ),
]
MaxCalls = Annotated[
    int | None,
    Option("--max-calls", min=0, metavar="N", help="Stop after N requests to models. By default, there is no limit."),
]
MaxCost = Annotated[
    float | None,
    Option(
        "--max-cost",
        min=0,
        metavar="USD",
        help="Stop before this command spends more. Each hosted model needs a price.",
    ),
]
MaxGpus = Annotated[float | None, Option("--max-gpus", min=0, metavar="N", help="Hold at most N GPUs at once.")]

NewAddress = Annotated[
    str | None,
    Option("--address", metavar="URL", help="The cluster's dashboard, if it has moved since the run was submitted."),
]
OnCluster = Annotated[
    str | None, Option("--address", metavar="URL", help="Run it on the Ray cluster with this dashboard, and follow it.")
]
OnHead = Annotated[bool, Option("--on-head", hidden=True, help="Print what the sender keeps.")]
Wait = Annotated[bool, Option("--wait", help="Follow a submitted run to its end, fetch it, and print its report.")]

_FOR_THIS_MACHINE = {"address", "ray", "wait", "gate", "folder", "store", "as_json"}


def project_of(
    context: typer.Context, path: WorkspacePath = None, folder: Folder = None, store: StoreFolder = None
) -> "api.Project":
    return api.Project(*location_of(context, path, folder, store))


def location_of(
    context: typer.Context, path: Path | None = None, folder: Path | None = None, store: Path | None = None
) -> tuple[Path, Path | None]:
    """The workspace and the store that `-C` and `--store` name. They may come before the command or after it."""
    folder_before, store_before = context.obj
    return (folder or folder_before) / (path or ""), store or store_before


def selection_of(
    agents: Agents = None,
    variants: Variants = None,
    models: Models = None,
    precisions: Precisions = None,
    adapters: Adapters = None,
    suites: Suites = None,
    engine: EngineName = "auto",
    overrides: Overrides = None,
    judge: JudgeName = None,
    allowed_tools: AllowedTools = None,
    fresh: Fresh = False,
) -> "api.Selection":
    axes = agents or (), variants or (), models or (), adapters or (), suites or ()
    settings = _settings_of(overrides)
    return api.Selection(*axes, engine, settings, fresh, judge, allowed_tools or (), precisions=precisions or ())


def options_of(
    ray: Ray = None,
    workers: Workers = None,
    max_calls: MaxCalls = None,
    max_cost: MaxCost = None,
    max_gpus: MaxGpus = None,
) -> "api.Options":
    return api.Options(ray, workers, api.Budget(max_calls, max_cost), max_gpus)


def listed(value: str | None) -> list[str]:
    """The value of a flag that is given at most once, as an axis of a selection."""
    return [value] if value else []


def either(argument: str | None, value: str | None, flag: str) -> str | None:
    """The value that was given either as an argument or with `flag`."""
    if argument and value and argument != value:
        raise refusal(flag, f"`{argument}` is named already", "bad-flag", "name only one")
    return argument or value


def given(context: typer.Context) -> dict[str, tuple[str, list[object]]]:
    """Each flag that was given, with its values, by its parameter's name. A switch has no value."""
    found = {}
    for parameter in context.command.params:
        value = context.params.get(parameter.name or "")
        if parameter.param_type_name == "option" and value not in (None, (), [], parameter.default):
            flag = parameter.secondary_opts[0] if value is False else parameter.opts[0]
            values = list(value) if isinstance(value, list | tuple) else [value]
            found[parameter.name or ""] = flag, [] if isinstance(value, bool) else values
    return found


def forwarded(context: typer.Context) -> list[str]:
    """The flags that were given, for a cluster's head to repeat, less those that concern only this machine."""
    words = []
    for name, (flag, values) in given(context).items():
        if name not in _FOR_THIS_MACHINE:
            words += [f"{flag}={value}" for value in values] or [flag]
    return words


def _settings_of(overrides: list[str] | None) -> "api.Settings | None":
    if not overrides:
        return None
    for malformed in (pair for pair in overrides if "=" not in pair):
        raise refusal("--set", f"`{malformed}` has no `=`", "syntax", "write it like `--set temperature=0.7`")
    return api.validate_flags(api.Settings, dict(pair.split("=", 1) for pair in overrides), "--set")


ProjectAtPath = Annotated["api.Project", FlagSet(project_of)]
ProjectFlags = Annotated["api.Project", FlagSet(project_of, without=("path",))]
ProjectFolder = Annotated["api.Project", FlagSet(project_of, without=("path", "store"))]
SelectionFlags = Annotated["api.Selection", FlagSet(selection_of)]
AxisFlags = Annotated[
    "api.Selection", FlagSet(selection_of, without=("engine", "overrides", "judge", "allowed_tools", "fresh"))
]
OptionFlags = Annotated["api.Options", FlagSet(options_of)]
