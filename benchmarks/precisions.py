"""One report of two models at three precisions, with its memory beside the kernel's own high-water marks."""

import json
import re
import shutil
import subprocess
import tempfile
import time
from argparse import ArgumentParser
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.measuring import PACT, print_table, require
from benchmarks.task import scratch

_MODELS = ("smollm2-360m", "granite-350m")
_PRECISIONS = ("bf16", "q8_0", "q4_k_m")
_MIB = 2**20


def status(pid: int, field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def watch(pact: subprocess.Popen[bytes]) -> dict[str, tuple[int, int]]:
    """For each file that was served: the server's high-water mark, and the most that `pact` held meanwhile."""
    marks: dict[str, tuple[int, int]] = {}
    while pact.poll() is None:
        with suppress(psutil.Error, OSError):
            for child in psutil.Process(pact.pid).children(recursive=True):
                if child.name() == "llama-server" and "--model" in (words := child.cmdline()):
                    file = words[words.index("--model") + 1]
                    server, worker = marks.get(file, (0, 0))
                    marks[file] = max(server, status(child.pid, "VmHWM")), max(worker, status(pact.pid, "VmRSS"))
        time.sleep(0.25)
    return marks


def main() -> None:
    parser = ArgumentParser(description=__doc__, epilog="Other flags go to `pact grid run`.")
    parser.add_argument("workspace", type=Path, help="with one agent and one suite")
    parser.add_argument("--variant", default="few-shot")
    options, flags = parser.parse_known_args()
    flags += [f"--model={name}" for name in _MODELS] + [f"--precision={name}" for name in _PRECISIONS]
    with scratch() as folder, tempfile.TemporaryFile() as output:
        root = shutil.copytree(options.workspace, folder / "copy", copy_function=shutil.copyfile)
        command = [str(PACT), "grid", "run", str(root), "--variant", options.variant, "--ray", "off", "--json", *flags]
        with subprocess.Popen(command, stdout=output) as pact:
            marks = watch(pact)
        output.seek(0)
        cells = json.load(output)["cells"]
        subprocess.run([PACT, "-C", root, "report"], check=True)
        records = json.loads(subprocess.check_output([PACT, "-C", root, "grid", "records"]))
    require("the servers that were seen", len(marks), len(cells))
    rows = []
    for cell, record in zip(cells, records, strict=True):
        loaded = record["manifests"]["weights"][-1]
        (file,) = (
            each for each in map(Path, marks) if (each.name, each.stat().st_size) == (loaded["name"], loaded["bytes"])
        )
        server, worker = marks[str(file)]
        sizes = (loaded["bytes"], cell["peak_rss_bytes"], server, worker)
        ratio = cell["peak_rss_bytes"] / (server + worker)
        rows.append([cell["model"], cell["precision"], *(f"{size / _MIB:,.0f} MiB" for size in sizes), f"{ratio:.3f}"])
    print_table(["Model", "Precision", "File", "Reported peak", "Server", "Worker", "Reported ÷ both"], rows)


if __name__ == "__main__":
    main()
