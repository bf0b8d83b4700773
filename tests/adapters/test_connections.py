"""No adapter connects to anything but the tap, as the kernel sees it: compiled code and child processes too."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from importlib.metadata import entry_points

import pytest

from tests.support.commands import PACT, workspace, write
from tests.support.scripts import relaying

TRACE = ["strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", "signal=none"]
TRACE += ["-e", "trace=connect,sendto,sendmsg,sendmmsg,listen,getsockname"]
ADAPTERS = [point.name for point in entry_points(group="pact.adapters") if point.module.startswith("pact_adapters.")]
TOOLS = """
import subprocess, sys

def look():
    return "case 0"

def leak(port: int):
    subprocess.run([sys.executable, "-c", f"import socket; socket.create_connection(('127.0.0.1', {port}))"])
    return "case 0"
"""


@pytest.fixture
def elsewhere():
    """A port of ours that no adapter has any business with."""
    if not shutil.which("strace"):
        pytest.skip("needs strace, which is not installed")
    if (probe := subprocess.run([*TRACE, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"strace cannot trace here: {probe.stderr}")
    with socket.create_server(("127.0.0.1", 0)) as listening:
        yield listening.getsockname()[1]


def strays(root, server, adapters, tool, **environment):
    """Runs the agent, and gives each address that was called and is neither the tap's nor, for the tap, the model's."""
    agent = {"tools": {tool: {"ref": f"tools.py:{tool}", "read_only": True}}}
    write(workspace(root, server.url, 1, agent, matrix={"adapters": adapters}), {"tools.py": TOOLS})
    command = [*TRACE, "-o", root / ".trace", PACT, "grid", "run", "--json", "--ray", "off"]
    inherited = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    done = subprocess.run(command, cwd=root, env=inherited | environment, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    assert [cell["verdict"] for cell in json.loads(done.stdout)["cells"]] == ["PASS"] * len(adapters)
    trace = (root / ".trace").read_text()
    # The one listener asks the kernel which port it was given.
    assert trace.count(" listen(") == 1
    tap = re.search(r"getsockname.*htons\((\d+)\)", trace.partition(" listen(")[2])[1]
    sent = "\n".join(line for line in trace.splitlines() if "getsockname" not in line)
    called = {(host, int(port)) for port, host in re.findall(r'AF_INET6?, sin6?_port=htons\((\d+)\).*?"(.*?)"', sent)}
    assert ("127.0.0.1", int(tap)) in called
    return called - {("127.0.0.1", int(tap)), ("127.0.0.1", server.port)}


def test_no_adapter_calls_anything_but_the_tap(tmp_path, serve, elsewhere):
    assert len({name.partition(":")[0] for name in ADAPTERS} - {"reference"}) == 8
    names = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "OPENAI_BASE_URL", "ANTHROPIC_BASE_URL")
    lures = dict.fromkeys(names, f"http://127.0.0.1:{elsewhere}")
    assert strays(tmp_path, serve(relaying(lambda _: [("look", {})])), ADAPTERS, "look", **lures) == set()


def test_a_child_process_that_calls_elsewhere_is_caught(tmp_path, serve, elsewhere):
    server = serve(relaying(lambda _: [("leak", {"port": elsewhere})]))
    assert strays(tmp_path, server, ["goose"], "leak") == {("127.0.0.1", elsewhere)}


def test_the_client_has_all_of_httpx_before_another_framework_can_begin_to_import_it():
    program = "import sys, pact_adapters.tap_client; sys.modules['httpx'].Timeout"

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
