"""How the time of `plan`, `run`, `report` and `resolve` grows with ten times the cells."""

import json
from argparse import ArgumentParser

from benchmarks.endpoint import echo_endpoint
from benchmarks.measuring import PACT, Targets, print_table, require, timed
from benchmarks.task import echo_cases, scratch, write_workspace

_VARIANTS = 20
_CASES = 5
_RUN, _IN_ONE_PROCESS = "grid run", "grid run --ray off"


def times(url: str, cells: int) -> dict[str, float]:
    """Every cell fails, so that `resolve` must try them all."""
    with scratch() as folder:
        cases = ((text, "something else") for text, _ in echo_cases(_CASES))
        workspace = json.loads((file := write_workspace(folder, url, cases) / "workspace.yaml").read_text())
        catalog = workspace["models"]["catalog"]
        catalog |= {f"echo-{number}": {"endpoint": url} for number in range(1, cells // _VARIANTS)}
        variants = {f"way-{number}": {"instructions": f"Repeat it, in way {number}."} for number in range(1, _VARIANTS)}
        workspace["agents"]["parrot"]["variants"] = variants
        file.write_text(json.dumps(workspace | {"matrix": {"models": list(catalog)}}))
        runs = {name: timed(PACT, *name.split(), "--json", cwd=folder) for name in ("grid plan", _RUN, "report")}
        require("failures", sum(cell["failed"] for cell in runs["report"].json["cells"]), cells * _CASES)
        runs["resolve"] = timed("sh", "-c", '"$0" resolve --json; [ $? = 1 ]', PACT, cwd=folder)
        require("candidates", runs["resolve"].json["agents"][0]["tried"], cells)
        runs[_IN_ONE_PROCESS] = timed(PACT, *_IN_ONE_PROCESS.split(), "--store", "other", "--json", cwd=folder)
        require("calls in one process", runs[_IN_ONE_PROCESS].json["model_calls"], cells * _CASES)
    return {name: run.seconds for name, run in runs.items()}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1000, help="the smaller size")
    cells, targets = parser.parse_args().cells, Targets()
    with echo_endpoint() as endpoint:
        few, many = times(endpoint.url, cells), times(endpoint.url, 10 * cells)
    rows = ((f"`{name}`", f"{few[name]:.1f} s", f"{many[name]:.1f} s") for name in few)
    print_table(("Command", f"{cells:,} cells", f"{10 * cells:,} cells"), rows)
    for name in few:
        targets.at_most(f"`{name}`", many[name] / few[name], 12, "{:.1f}×")
    for count, seconds in ((cells, few), (10 * cells, many)):
        ratio = seconds[_RUN] / seconds[_IN_ONE_PROCESS]
        targets.at_most(f"The default for {count:,} cells, against `--ray off`", ratio, 1.1, "{:.2f}×")
    targets.conclude()


if __name__ == "__main__":
    main()
