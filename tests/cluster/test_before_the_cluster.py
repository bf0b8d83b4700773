"""What is sent, what is compared and what is taken back. None of it needs a cluster."""

import io
import json
import platform
import socket
import subprocess
import sys
import threading
import zipfile
from contextlib import redirect_stdout
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.metadata import version
from pathlib import Path

import pytest
from typer.main import get_command

from pact.errors import PactError
from pact_grid.cli.app import app
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.plan.matrix import Selection
from pact_grid.runner.runs import resume_grid, run_grid
from pact_grid.store.store import Store
from pact_grid.submit import bundle, on_head
from pact_grid.submit.dashboard import Dashboard
from pact_grid.submit.remote_runs import RemoteRun, require_portable, submit_grid
from pact_grid.submit.software import compare, requirements_of, with_extras
from pact_grid.submit.submissions import Submission, Submissions
from pact_grid.submit.transfer import receive
from pact_grid.workspaces import open_workspace
from tests.cluster.loopback import free_port
from tests.support.commands import workspace, write
from tests.support.loading import refusal_of

NOWHERE = "http://127.0.0.1:9/v1"


def test_only_what_the_run_needs_is_sent(tmp_path):
    root = workspace(tmp_path / "desk", NOWHERE)
    private = [".env", "agents/bot/.env", "weights/model.safetensors", ".pact/runs/old/run.jsonl", "notes.txt"]
    write(root, dict.fromkeys(private, "PRIVATE=1"))

    names = zipfile.ZipFile(io.BytesIO(bundle.make_bundle(open_workspace(root)))).namelist()

    assert {name.removeprefix("workspace/desk/") for name in names if not name.startswith("pact")} == {
        "workspace.yaml",
        "models/catalog.yaml",
        "agents/bot/agent.yaml",
        "evals/main/suite.yaml",
        "evals/main/cases.csv",
    }
    assert not [name for name in names if name.endswith(".pyc")]


def test_the_files_that_a_tool_may_miss_are_named(tmp_path, command):
    def said(**fields):
        workspace(tmp_path, NOWHERE, **fields)
        return command("grid", "submit", "--address", "no-url").err

    tool = {"tools": {"look": {"ref": "shop.py:look", "read_only": True}}}
    write(tmp_path, {"shop.py": "def look(): return open('orders.csv').read()", "data/orders.csv": "id\n1\n"})
    write(tmp_path, dict.fromkeys([".env", "README.md", "env/pyvenv.cfg", *(f"a{n}.log" for n in range(6))], ""))

    assert "not sent" not in said()
    warning = said(agent=tool).splitlines()[0]
    assert "`data/orders.csv`, `a0.log`, `a1.log`, `a2.log`, `a3.log` and 2 more; " in warning
    assert "`include`" in warning
    assert "not sent" not in said(agent=tool, include=["data", "*.log"])


@pytest.mark.parametrize("lone", ["helper/agent.yaml", "helper.yaml"])
def test_the_bundle_holds_a_pact_that_reads_the_same_workspace(tmp_path, lone):
    write(tmp_path / "here", {lone: {"instructions": "Help.", "model": "smollm2-135m"}})
    loaded = open_workspace(tmp_path / "here" / lone)
    zipfile.ZipFile(io.BytesIO(bundle.make_bundle(loaded))).extractall(there := tmp_path / "there")
    script = """
import importlib.metadata, pathlib, sys, pact, pact_grid.workspaces
installed = importlib.metadata.distribution("pact-grid")
print(pact_grid.workspaces.open_workspace(pathlib.Path(sys.argv[1])).digest)
print("reference" in installed.entry_points.names)
print(pact.__file__, pact_grid.__file__, installed.locate_file("").absolute())
"""

    command = [sys.executable, "-c", script, f"{bundle.root_in_bundle(loaded)}/{Path(lone).name}"]
    digest, plugged, *paths = subprocess.check_output(command, cwd=there, text=True).split()

    assert (digest, plugged) == (loaded.digest, "True")
    assert [path.startswith(str(there)) for path in paths] == [True] * 3


def test_a_workspace_over_the_upload_limit_is_refused_with_its_largest_file(tmp_path, monkeypatch):
    loaded = open_workspace(workspace(tmp_path, NOWHERE, cases=100))
    monkeypatch.setattr(bundle, "UPLOAD_LIMIT", 1000)

    found = refusal_of(bundle.make_bundle, loaded)

    assert (found.place.file, found.rule) == ("evals/main/cases.csv", "too-large")


def test_what_could_work_on_no_cluster_is_refused_here(tmp_path):
    loaded = open_workspace(workspace(tmp_path, {"m": {"weights": "./tuned"}}, dependencies=["--index-url x"]))
    submissions = Submissions(Store(tmp_path / ".pact"))

    assert refusal_of(require_portable, loaded, Selection()).rule == "not-sent"
    assert refusal_of(requirements_of, loaded).place.file == "workspace.yaml"
    assert refusal_of(submit_grid, loaded, submissions, NOWHERE, store=tmp_path.relative_to("/")).rule == "bad-store"


def node(python="3.11.1", requires=None, **packages):
    found = {"python": python, "system": "Linux", "machine": "x86_64", "requires": requires or {}}
    return found | {"packages": {"ray": "2.61.0"} | packages}


def test_an_unfit_python_or_ray_is_refused_with_both_versions_and_the_fix():
    with pytest.raises(PactError) as caught:
        compare({"head": node("3.10.4", ray="2.40.0")}, ["ray[default]>=2.61"], "there")

    python, ray = caught.value.diagnostics
    assert f"Python is 3.10.4 on the cluster and {platform.python_version()} here" in python.cause
    assert f"Ray is 2.40.0 on the cluster and {version('ray')} here, and PACT needs >=2.61" in ray.cause
    assert f"restart every node on Ray {version('ray')}" in ray.fix


def test_other_differences_are_said_to_be_harmless():
    nodes = {"head": node("3.99.0", ray="2.99.0"), "b": node("3.99.0", ray="2.99.0", pact_grid="0.0.1")}

    remarks = compare(nodes, ["ray>=2.61"], "there").remarks

    assert [remark.split(" and ")[0] for remark in remarks] == [
        "Python is 3.99.0 on the cluster",
        "Ray is 2.99.0 on the cluster",
        "PACT is 0.0.1 on the node b",
    ]
    assert all("needs no fix" in remark for remark in remarks)


def test_a_requirement_is_missing_if_any_node_lacks_it_or_its_extra():
    requires = {"kit": ["lens>=2; extra == 'optics'", "saw; extra == 'wood'"]}
    nodes = {
        "head": node(requires=requires, Kit="1", old="1.0", Has_It="3", some="1"),
        "b": node(requires=requires, Kit="1", old="2.0", Has_It="3"),
    }
    wanted = ["has-it>=2", "old>=2", "some", "kit[optics]", "mac-only; sys_platform == 'darwin'"]

    assert sorted(compare(nodes, wanted, "there").missing) == ["lens>=2", "old>=2", "some"]


def test_a_node_with_pact_installed_needs_nothing(tmp_path):
    wanted = requirements_of(open_workspace(workspace(tmp_path, NOWHERE)))

    found = compare({"head": on_head.software(with_extras(wanted))}, wanted, "there")

    assert (found.missing, found.remarks) == ([], [])


@pytest.fixture
def answering():
    """A server that gives one status and text to every request. `tokens` gains the header of each."""
    servers = []

    def start(status, text, tokens=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                if tokens is not None:
                    tokens.append(self.headers["Authorization"])
                self.send_response(status)
                self.end_headers()
                self.wfile.write(text.encode())

        servers.append(server := HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_a_bad_address_and_an_unwanted_token_are_told_apart(answering, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a-token")

    assert "cannot reach the cluster" in refusal_of(Dashboard, f"http://127.0.0.1:{free_port()}").cause
    assert "is no Ray dashboard" in refusal_of(Dashboard, answering(200, "<html>")).cause
    assert "is no Ray dashboard" in refusal_of(Dashboard, answering(404, "")).cause
    # With authentication off, Ray answers 401 to a request that carries a token.
    assert "RAY_AUTH_MODE=disabled" in refusal_of(Dashboard, answering(401, "")).fix
    for address in ("127.0.0.1:8265", "ray://127.0.0.1:10001", "http://me:secret@127.0.0.1:9", "http://127.0.0.1:x"):
        found = refusal_of(Dashboard, address)
        assert found.rule == "bad-address" and "secret" not in str(found)


GREETING = '{"ray_version": "2.61.0"}'


def test_whoever_waits_for_a_run_is_not_shown_the_jobs_own_report_too(tmp_path, serve, answering, command):
    workspace(tmp_path, serve().url)
    job = command("grid", "run", "--run-id", "r1")
    log = f"{job.err}5 of 10 trials: 100% pass\n{job.out}"
    address = answering(200, json.dumps(json.loads(GREETING) | {"status": "SUCCEEDED", "logs": log}))
    submissions = Submissions(Store(tmp_path / ".pact"))
    submissions.keep(Submission(run="r1", address=address, store="/", job="j", bundle="", root="", requirements=()))

    assert list(RemoteRun(submissions).progress()) == ["5 of 10 trials: 100% pass"]
    assert any("PASS" in line for line in RemoteRun(submissions).lines())


@pytest.fixture
def any_host_is_here(monkeypatch):
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    for name in ("http_proxy", "no_proxy", "HTTP_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a-token")


@pytest.mark.parametrize("host", ["head.test", "192.0.2.1", "127.0.0.1.test", "localhost.test", "[2001:db8::1]"])
def test_a_token_does_not_leave_this_machine_in_the_clear(answering, any_host_is_here, monkeypatch, host):
    address = answering(200, GREETING, tokens := []).replace("127.0.0.1", host)

    found = refusal_of(Dashboard, address)

    assert (found.rule, tokens) == ("token-in-clear", []) and "ssh -N -L" in found.fix
    monkeypatch.setenv("RAY_AUTH_MODE", "disabled")
    Dashboard(address)
    assert tokens == [None]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_a_token_goes_to_a_tunnel_and_past_any_proxy(answering, any_host_is_here, monkeypatch, host):
    monkeypatch.setenv("http_proxy", answering(200, GREETING, at_proxy := []))

    Dashboard(answering(200, GREETING, tokens := []).replace("127.0.0.1", host))

    assert (tokens, at_proxy) == (["Bearer a-token"], [])


@pytest.mark.parametrize("named", ["local", "ray://127.0.0.1:9"])
def test_joining_a_cluster_starts_no_ray_whatever_the_environment_names(tmp_path, command, monkeypatch, named):
    workspace(tmp_path, NOWHERE)
    monkeypatch.setenv("RAY_ADDRESS", named)
    monkeypatch.setitem(sys.modules, "ray", None)

    ended = command("grid", "run", "--ray", "auto")

    assert ended.code == 2 and ended.err.startswith(f"RAY_ADDRESS: `{named}`")


@pytest.fixture
def head(tmp_path, serve):
    """A store with the run `r`, which its budget stopped halfway."""
    store, loaded = Store(tmp_path / "head"), open_workspace(workspace(tmp_path / "w", serve().url))
    run_grid(loaded, store, options=Options("off", budget=Budget(max_calls=5)), run="r")
    return store


def sender(store, spoil=lambda answers: answers):
    def ask(offset):
        with redirect_stdout(io.StringIO()) as printed:
            on_head.send(str(store.log("r")), offset, 1000)
        return spoil([json.loads(line.removeprefix(on_head.MARK)) for line in printed.getvalue().splitlines()])

    return ask


def test_a_later_fetch_continues_an_earlier_one(head, tmp_path):
    receive(sender(head), here := Store(tmp_path / "here"), "r")
    assert here.report("r").cells[0].passed == 5

    resume_grid(head, "r", Options("off"))
    receive(sender(head), here, "r")

    assert here.log("r").read_bytes() == head.log("r").read_bytes()
    assert here.report("r").cells[0].passed == 10


@pytest.mark.parametrize(
    "spoil",
    [
        lambda answers: [answers[0], answers[1] | {"data": answers[1]["data"][:-8]}],
        lambda answers: [answers[0], answers[1] | {"sha256": "0" * 64}],
        lambda answers: [answers[0], answers[1], answers[1]],
        lambda answers: answers[:1] if answers[1]["offset"] else answers,
    ],
    ids=["cut", "changed", "doubled", "dropped"],
)
def test_a_damaged_transfer_leaves_nothing(head, tmp_path, spoil):
    here = Store(tmp_path / "here")

    assert refusal_of(receive, sender(head, spoil), here, "r").rule == "damaged-transfer"
    assert list((here.path / "runs").iterdir()) == []


def test_a_log_that_was_changed_on_the_head_is_not_taken(head, tmp_path):
    head.log("r").write_bytes(head.log("r").read_bytes().replace(b'"passed"', b'"failed"', 1))

    assert refusal_of(receive, sender(head), here := Store(tmp_path / "here"), "r").rule == "damaged-log"
    assert here.runs() == []


def test_trials_that_were_run_here_since_are_never_overwritten(head, tmp_path):
    receive(sender(head), here := Store(tmp_path / "here"), "r")
    resume_grid(here, "r", Options("off"))

    assert refusal_of(receive, sender(head), here, "r").rule == "diverged-run"
    assert here.report("r").cells[0].passed == 10


def test_submit_takes_every_flag_of_grid_run_that_a_cluster_can_honour():
    commands = get_command(app).commands["grid"].commands
    run, submit = ({flag for each in commands[name].params for flag in each.opts} for name in ("run", "submit"))

    assert run - submit == {"--ray", "--run-id"}
