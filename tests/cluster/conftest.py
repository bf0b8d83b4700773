import zipfile
from importlib.metadata import distribution

import pytest

from tests.cluster.loopback import GIB, LoopbackCluster
from tests.support import stand_in_engine
from tests.support.commands import write


@pytest.fixture
def cluster(request):
    """A head with no room, and a CPU node. It has a dashboard only for a test that uses `cluster_for_jobs`."""
    return request.getfixturevalue("cluster_for_jobs" if "cluster_for_jobs" in request.fixturenames else "bare_cluster")


@pytest.fixture(scope="package")
def cluster_for_jobs(tmp_path_factory, quick_start):
    """Each job asks every node for its software, so no test adds nodes to this one."""
    yield from _running(tmp_path_factory.mktemp("nodes"), quick_start, has_dashboard=True)


@pytest.fixture(scope="package")
def bare_cluster(tmp_path_factory, quick_start):
    yield from _running(tmp_path_factory.mktemp("nodes"), quick_start, has_dashboard=False)


def _running(folder, quick_start, has_dashboard):
    """Pip reaches no index there, only a folder of one wheel."""
    everywhere = {
        "HF_HUB_OFFLINE": "1",
        **dict.fromkeys(("PACT_VLLM", "PACT_TRANSFORMERS", "PACT_LLAMA_CPP"), "/nowhere"),
    }
    everywhere |= {"PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1", "PIP_FIND_LINKS": str(_wheels(folder / "wheels"))}
    head = {"PACT_NODE_TYPES": str(folder / "node-types.yaml"), "PYTHONPATH": str(_older_pact(folder / "old"))}
    cpu_engine = stand_in_engine.install(folder / "cpu")
    head_node = {"env": head | cpu_engine, "include_dashboard": has_dashboard}
    started = LoopbackCluster(head_node, everywhere | quick_start, folder / "python")
    try:
        started.node_types = folder / "node-types.yaml"
        started.gpu_engine = stand_in_engine.install(folder / "gpu", "0.35.0")
        started.cpu_engine = cpu_engine
        started.add("cpu", cpus=2, memory=8 * GIB, env=started.cpu_engine)
        yield started
    finally:
        started.close()


@pytest.fixture
def gpu_nodes(cluster):
    """Two more nodes, which stay. Every command surveys every node, so they come only when a test needs them."""
    for name, gpus, size in (("small", 2, "16GiB"), ("large", 4, "40GiB")):
        if name not in cluster.living:
            labels = {"pact.dev/gpu-memory": size, "pool": name}
            cluster.add(name, cpus=4, gpus=gpus, memory=64 * GIB, labels=labels, env=cluster.gpu_engine)


def _older_pact(folder):
    records = {"METADATA": "Metadata-Version: 2.1\nName: pact-grid\nVersion: 0.0.1\n"}
    records["entry_points.txt"] = distribution("pact-grid").read_text("entry_points.txt")
    return write(folder, {f"pact_grid-0.0.1.dist-info/{name}": text for name, text in records.items()})


def _wheels(folder):
    """`shout` is a package that no node has installed."""
    folder.mkdir()
    with zipfile.ZipFile(folder / "shout-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("shout.py", "shout = str.upper")
        wheel.writestr("shout-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: shout\nVersion: 1.0\n")
        wheel.writestr("shout-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("shout-1.0.dist-info/RECORD", "")
    return folder
