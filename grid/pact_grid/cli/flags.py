"""Arguments and flags that several commands share. A flag's value is taken as typed: none is split."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from pact.errors import refusal

if TYPE_CHECKING:
    from pact.ir.settings import Settings
    from pact.loader import Loaded
    from pact_grid.store.store import Store

WorkspacePath = Annotated[Path | None, Argument(metavar="[PATH]", help="A workspace, or an agent's file.")]
RunId = Annotated[str | None, Argument(metavar="[RUN]", help="A run's id, or its start. By default, the latest.")]
Folder = Annotated[Path | None, Option("-C", metavar="PATH", help="Work on the workspace around PATH.")]
StoreFolder = Annotated[Path | None, Option("--store", metavar="DIR", help="Keep runs here, not in `.pact/`.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Gate = Annotated[bool, Option("--gate", help="Exit with 1 unless every cell is a PASS.")]
ProfileName = Annotated[
    str | None, Option("--profile", metavar="NAME", help="Add this profile's defaults: the workspace's, or a tier's.")
]

Agents = Annotated[list[str] | None, Option("--agent", metavar="NAME", help="Only this agent. Repeatable.")]
Variants = Annotated[list[str] | None, Option("--variant", metavar="NAME", help="Only this variant. Repeatable.")]
Models = Annotated[list[str] | None, Option("--model", metavar="ID", help="Run on this model. Repeatable.")]
Adapters = Annotated[list[str] | None, Option("--adapter", metavar="NAME", help="Run through this. Repeatable.")]
OnlyModels = Annotated[list[str] | None, Option("--model", metavar="ID", help="Only this model. Repeatable.")]
OnlyAdapters = Annotated[list[str] | None, Option("--adapter", metavar="NAME", help="Only this adapter. Repeatable.")]
OneVariant = Annotated[str | None, Option("--variant", metavar="NAME", help="By default, base.")]
OneAdapter = Annotated[str | None, Option("--adapter", metavar="NAME", help="By default, reference.")]
Suites = Annotated[list[str] | None, Option("--suite", metavar="NAME", help="Only this suite. Repeatable.")]
EngineName = Annotated[str, Option("--engine", metavar="NAME", help="`vllm`, `transformers`, `llama.cpp` or `auto`.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting, such as temperature. Repeatable.")
]
JudgeName = Annotated[str | None, Option("--judge", metavar="ID", help="Judge with this model alone.")]
AllowedTools = Annotated[
    list[str] | None, Option("--allow-tool", metavar="NAME", help="Let the eval call this tool live. Repeatable.")
]
RepeatTools = Annotated[
    list[str] | None,
    Option("--repeat-tool", metavar="NAME", help="Make its calls again where their outcome is unknown. Repeatable."),
]
Fresh = Annotated[bool, Option("--fresh", help="Reuse no earlier answer.")]

Ray = Annotated[
    str | None,
    Option("--ray", metavar="local|off|ADDRESS", help="By default, local if a model is served or the run is large."),
]
Workers = Annotated[int | None, Option("--workers", min=1, max=4096, metavar="N", help="Workers for hosted models.")]
MaxCalls = Annotated[int | None, Option("--max-calls", min=0, metavar="N", help="Send at most N requests.")]
MaxCost = Annotated[float | None, Option("--max-cost", min=0, metavar="USD", help="Spend at most this much.")]
MaxGpus = Annotated[float | None, Option("--max-gpus", min=0, metavar="N", help="Hold at most N GPUs at once.")]


@dataclass(frozen=True)
class Where:
    """`-C` and `--store`, which may come before the command or after it."""

    folder: Path | None
    store_folder: Path | None

    @classmethod
    def of(cls, context: typer.Context, folder: Path | None, store: Path | None, path: Path | None = None) -> "Where":
        before: Where = context.obj
        return cls((folder or before.folder or Path()) / (path or ""), store or before.store_folder)

    def load(self, profile: str | None = None, gradable: bool = True) -> "Loaded":
        from pact_grid.workspaces import open_workspace

        return open_workspace(self.folder or Path(), profile, self.store_folder, gradable)

    def store(self) -> "Store":
        from pact_grid.store.store import Store
        from pact_grid.workspaces import store_path

        return Store(store_path(self.folder or Path(), self.store_folder))


def settings_from(overrides: list[str] | None) -> "Settings | None":
    from pact.ir.settings import Settings
    from pact.loader.validation import validate_flags

    if not overrides:
        return None
    for malformed in (pair for pair in overrides if "=" not in pair):
        raise refusal("--set", f"`{malformed}` has no `=`", "syntax", "write it like `--set temperature=0.7`")
    return validate_flags(Settings, dict(pair.split("=", 1) for pair in overrides), "--set")
