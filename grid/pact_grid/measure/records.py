"""`pact.measurement/v1`, and where a workspace's measurements lie."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime, Field, NonNegativeFloat, PositiveInt, TypeAdapter, ValidationError

from pact.digests import digest
from pact.edits import atomic_file
from pact.errors import refusal
from pact_grid.protocol.plan import Cell, FrozenModel, Plan
from pact_grid.store.store import Store

FOLDER = "measurements"
"""In the store, for this machine's records; in the workspace, for those brought from other devices."""
_LARGEST_FILE = 16 * 2**20

Evidence = Literal["measured-peak-rss", "enforced-hard-ceiling", "not-claimed"]


class Measurement(FrozenModel):
    """The memory and speed of one cell on one machine, under a stated load."""

    format: Literal["pact.measurement/v1"] = Field(alias="schema")
    run: str
    at: AwareDatetime
    agent: str
    variant: str
    model: str
    precision: str | None = None
    adapter: str
    suite: str
    key: str
    """The cell's key, as `pact grid run` plans it on the machine that was measured."""
    subject: str
    """What of that key is the same on every machine; see `describes`."""
    engine: str
    engine_version: str
    engine_settings: dict[str, Any] = {}
    quantization: str | None = None
    platform: str
    host: dict[str, Any] = {}
    context: PositiveInt
    """The tokens that the engine set memory aside for, in each request."""
    longest_request: int = 0
    """The most tokens, prompt and answer, that a request really held."""
    concurrency: PositiveInt
    evidence: Evidence
    peak_bytes: PositiveInt | None = None
    """Model plus runtime, in main and GPU memory. None unless the measurement ran to its end."""
    peak_rss_bytes: int | None = None
    """Also of a measurement that was cut short, which would have needed more."""
    peak_gpu_bytes: int | None = None
    hardware_class: str | None = None
    ceiling_bytes: PositiveInt | None = None
    """The ceiling that was enforced. One that was only asked for is not here."""
    limit_bytes: PositiveInt | None = None
    """What `fits` is about: `--ceiling`, or else the contract's limit."""
    fits: bool | None = None
    load_seconds: NonNegativeFloat | None = None
    first_token_seconds: NonNegativeFloat | None = None
    """The median."""
    trial_seconds: NonNegativeFloat | None = None
    """The median time in a trial's model calls."""
    tokens_per_second: NonNegativeFloat | None = None
    """Output tokens of all requests together, over the whole time of the trials, reading the prompts included."""
    decode_tokens_per_second: NonNegativeFloat | None = None
    """Of one answer, after its first token."""
    trials_per_second: NonNegativeFloat | None = None
    energy_joules: NonNegativeFloat | None = None
    """Of whole processors and GPUs, while the trials ran."""
    score: float | None = None
    interval: tuple[float, float] | None = None
    cases: int = 0
    notes: tuple[str, ...] = ()
    """What could not be done, and why."""

    def describes(self, plan: Plan, cell: Cell) -> bool:
        """Whether this is a measurement of that strategy, adapter, model and engine, on whichever machine."""
        return self.subject == subject_of(plan, cell)

    def data(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)


def subject_of(plan: Plan, cell: Cell) -> str:
    """A digest of a cell without what differs by device: the engine's version, its cache's size and file times."""
    binding = plan.bindings[cell.binding]
    launch = binding.launch
    served = launch and [launch.engine, launch.weights_bytes, *map(launch.settings.get, ("dtype", "quantization"))]
    flags = launch.settings.get("flags", ()) if launch else ()
    prepared = [launch.precision] if launch and launch.prepared else []
    return digest(
        [
            cell.strategy,
            cell.toolset,
            cell.adapter,
            binding.weights,
            served,
            *flags,
            *prepared,
            *filter(None, [binding.lora]),
        ]
    )


def files_in(home: Path) -> list[Path]:
    return sorted((home / FOLDER).glob("[!.]*.json"))


def measurements(workspace_root: Path, store: Store) -> list[Measurement]:
    """This machine's and other devices' measurements, oldest first. Raises `PactError` for a file that holds none."""
    files = (*files_in(store.path), *files_in(workspace_root))
    found = {(each.at, each.run): each for file in files for each in _read(file)}
    return [found[name] for name in sorted(found)]


def keep(measurement: Measurement, store: Store) -> None:
    (folder := store.path / FOLDER).mkdir(exist_ok=True)
    with atomic_file(folder / f"{measurement.run}.json") as file:
        file.write(json.dumps([measurement.data()], indent=2).encode())


def _read(file: Path) -> list[Measurement]:
    try:
        if file.stat().st_size > _LARGEST_FILE:
            raise ValueError(f"it is larger than {_LARGEST_FILE >> 20} MiB")
        # `json` reads the UTF-16 and the byte-order marks that a shell on Windows writes.
        records = json.loads(file.read_bytes())
        return TypeAdapter(list[Measurement]).validate_python(records if isinstance(records, list) else [records])
    except ValidationError as error:
        first = error.errors()[0]
        why = f"`{'.'.join(map(str, first['loc'][1:])) or 'a record'}`: {first['msg']}"
    except (OSError, ValueError, RecursionError) as error:
        why = getattr(error, "strerror", None) or str(error)
    fix = "copy it again as `pact measure --json` printed it, or take it out of this folder"
    raise refusal(f"{FOLDER}/{file.name}", f"this is no file of measurements: {why}", "bad-measurement", fix)
