"""What each loop does to a real model's score against `direct`, and what it costs in calls."""

import shutil
from argparse import ArgumentParser
from pathlib import Path

import yaml

from benchmarks.measuring import PACT, print_table, require, timed
from benchmarks.task import scratch
from pact.verdicts.paired import compare
from pact_grid.results.history import History

_BUILT_IN = ("direct", "self-consistency", "reflexion", "plan-and-execute")


def main() -> None:
    parser = ArgumentParser(description=__doc__, epilog="Other flags, such as --model, go to `pact grid run`.")
    parser.add_argument("workspace", type=Path, help="with one agent and one suite")
    parser.add_argument("--variant", default="few-shot", help="the file whose strategy each loop is given")
    parser.add_argument("--loops", nargs="+", default=_BUILT_IN, help="the first is what the others are held against")
    options, flags = parser.parse_known_args()
    with scratch() as folder:
        root = shutil.copytree(options.workspace, folder / "copy", copy_function=shutil.copyfile)
        (file,) = root.glob(f"agents/*/variants/{options.variant}.yaml")
        strategy = yaml.safe_load(file.read_bytes())
        for loop in options.loops:
            file.with_stem(loop).write_text(yaml.safe_dump(strategy | {"loop": loop, "settings": {"seed": 0}}))
        report = timed(
            PACT, "grid", "run", root, *(f"--variant={loop}" for loop in options.loops), *flags, "--json"
        ).json
        history = History(root / ".pact/runs" / report["run"] / "run.jsonl")
        calls = [0] * len(history.cells)
        for record in history.attempts():
            calls[record.cell] += len(record.calls)
    require("cells", len(report["cells"]), len(options.loops))
    numbers, rows = {cell["variant"]: number for number, cell in enumerate(report["cells"])}, []
    for loop in options.loops:
        cell, number = report["cells"][numbers[loop]], numbers[loop]
        pair = compare(history.cells[number].tally, history.cells[numbers[options.loops[0]]].tally)
        against = f"+{pair.better} −{pair.worse}", f"{pair.p_value:.2g}"
        rows.append([f"`{loop}`", f"{cell['passed']} of {cell['trials']}", *against, f"{calls[number]:,}"])
    print_table(["Loop", "Right", "Cases won and lost", "*p*", "Calls"], rows)


if __name__ == "__main__":
    main()
