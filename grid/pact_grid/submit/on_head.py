"""Functions that run on the head, as `python on_head.py FUNCTION JSON`, before anything of ours is installed there.

It uses only the standard library and the cluster's Ray, and must parse on any Python that Ray runs on.
"""

from __future__ import annotations

import base64
import hashlib
import json
import os
import platform
import sys
import zlib
from importlib import metadata
from pathlib import Path
from typing import Any

MARK = "pact-answer: "
_CHUNK = 2**22


def answer(value: dict[str, Any]) -> None:
    print(MARK + json.dumps(value))


def software(requiring: list[str]) -> dict[str, Any]:
    """The node's Python, its packages' versions, and what those in `requiring` need for their extras."""
    packages: dict[str, str] = {}
    for found in metadata.distributions():
        packages.setdefault(found.metadata["Name"] or "", found.version)
    requires = {name: found.requires or [] for name in requiring for found in metadata.distributions(name=name)}
    return {
        "python": platform.python_version(),
        "system": platform.system(),
        "machine": platform.machine(),
        "packages": packages,
        "requires": requires,
    }


def probe(requiring: list[str], store: str | None, workspace: str) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ray.init(address="auto", log_to_driver=False, logging_level="ERROR")
    head, task = ray.get_runtime_context().get_node_id(), ray.remote(num_cpus=0, max_retries=0)(software)
    others = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["NodeID"] != head]
    pinned = {node: task.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False)) for node in others}
    asked = {node: there.remote(requiring) for node, there in pinned.items()}
    nodes = {"head": software(requiring)}
    for node, found in asked.items():
        try:
            nodes[node[:8]] = ray.get(found)
        except (ray.exceptions.NodeDiedError, ray.exceptions.TaskUnschedulableError):
            continue
    folder = Path(store) if store else Path(os.environ.get("PACT_STORES") or "~/.pact/stores", workspace)
    answer({"python": sys.executable, "store": str(folder.expanduser()), "nodes": nodes})


def send(path: str, offset: int, most: int) -> None:
    """The file's size, then its chunks from `offset` on, until about `most` bytes have been printed."""
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        answer({"unreadable": error.strerror})
        return
    with file:
        answer({"size": os.fstat(file.fileno()).st_size})
        file.seek(offset)
        while most > 0 and (chunk := file.read(min(_CHUNK, most))):
            packed = base64.b64encode(zlib.compress(chunk, 3)).decode()
            answer({"offset": offset, "sha256": hashlib.sha256(chunk).hexdigest(), "data": packed})
            offset, most = offset + len(chunk), most - len(packed)


if __name__ == "__main__":
    # Ray keeps what a job prints, which here is a run's whole log, in a file that every user of the head may read.
    os.fchmod(sys.stdout.fileno(), 0o600)
    globals()[sys.argv[1]](**json.loads(sys.argv[2]))
