"""Score, memory and speed of the SmolLM2 sizes on each engine and at several precisions, by `pact measure`."""

import shutil
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from benchmarks.measuring import PACT, print_table, require, timed
from benchmarks.task import scratch
from pact_catalog import built_in_models
from pact_grid.engines.weights import describe_weights, fetch_weights

_SIZES = ("135m", "360m", "1.7b")
_ROWS = [
    *(f"{size}:{each}" for size in _SIZES for each in ("transformers:f32", "vllm:f32", "llama.cpp:q8_0")),
    *(f"135m:{each}" for each in ("llama.cpp:bf16", "llama.cpp:q4_k_m")),
]


def measured(workspace: Path, row: str, flags: list[str]) -> dict[str, Any]:
    size, engine, precision = row.split(":")
    source = built_in_models()[model := f"smollm2-{size}"].weights or ""
    fetch_weights(source, describe_weights(source, None).revision)
    with scratch() as folder:
        root = shutil.copytree(workspace, folder / "copy", copy_function=shutil.copyfile)
        cell = ["--model", model, "--engine", engine, "--precision", precision]
        (found,) = timed(PACT, "measure", root, *cell, *flags, "--json").json
    require("the evidence", found["evidence"], "measured-peak-rss")
    return dict(found)


def shown(row: str, found: dict[str, Any]) -> list[object]:
    size, engine, precision = row.split(":")
    low, high = found["interval"]
    return [
        *(size.upper(), engine, precision, found["cases"], f"{found['score']:.1%}", f"{low * 100:.0f}–{high:.0%}"),
        *(f"{found['peak_bytes'] / 2**20:,.0f} MiB", found["hardware_class"], f"{found['load_seconds']:.1f} s"),
        f"{found['first_token_seconds']:.2f} s",
        *(f"{found[name]:.1f}" for name in ("decode_tokens_per_second", "tokens_per_second")),
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__, epilog="Other flags, such as --cases, go to `pact measure`.")
    parser.add_argument("workspace", type=Path, help="with one agent and one suite")
    parser.add_argument("--variant", default="few-shot")
    parser.add_argument("--rows", nargs="+", default=_ROWS, metavar="SIZE:ENGINE:PRECISION")
    options, flags = parser.parse_known_args()
    header = "Size,Engine,Precision,Cases,Score,95% interval,Peak memory,Class,Start,First token,Decoding,Overall"
    flags += ["--variant", options.variant]
    print_table(header.split(","), (shown(row, measured(options.workspace, row, flags)) for row in options.rows))


if __name__ == "__main__":
    main()
