"""From a laptop that has only the dashboard's address and token, to a real cluster and back."""

import asyncio
import json
import re
from urllib.request import Request, urlopen

import pytest

from pact import __version__
from pact_grid.store.store import Store
from pact_grid.submit import remote_runs
from pact_grid.submit.dashboard import Dashboard
from pact_grid.submit.remote_runs import RemoteRun
from pact_grid.submit.submissions import Submissions
from tests.support.commands import ROOT, pact, wait_until, workspace, write
from tests.support.guides import classifier, follow, hosting, not_printed
from tests.support.model_server import question
from tests.support.stand_in_engine import starts, weights

pytestmark = pytest.mark.usefixtures("cluster_for_jobs")


def jobs_on(cluster):
    request = Request(f"{cluster.url}/api/jobs/", headers={"Authorization": f"Bearer {cluster.token}"})
    with urlopen(request) as response:
        return json.load(response)


def test_a_run_is_submitted_followed_fetched_and_reported_and_the_next_reuses_it(
    cluster, tmp_path, serve, monkeypatch, command
):
    server = serve(lambda request: question(request) if question(request)[-1] in "02468" else "no")
    workspace(tmp_path, {"m": server.url, "unused": server.url}, cases=40, name="it's; $(mine)")
    stop = "it's, a: $(stop)"

    submitted = cluster.submit(tmp_path, "--json", "--model", "m", "--set", f"stop={stop}")
    followed = cluster.pact(tmp_path, "grid", "logs", "--follow")
    status = cluster.pact(tmp_path, "grid", "status", "--json")
    fetched = cluster.pact(tmp_path, "grid", "fetch", "--json")

    assert (submitted.code, followed.code, status.json["state"], fetched.code) == (0, 0, "finished", 0)
    assert f"PACT is 0.0.1 on the head and {__version__} here. That needs no fix" in submitted.err
    assert "installing" not in submitted.err
    assert re.search(r"(?s)checking the nodes.*\nuploading .*\nplanning the run.*\nrun ", submitted.err)
    assert "FAIL" in followed.out
    assert fetched.json["run"] == submitted.json["run"]
    assert (fetched.cell["verdict"], fetched.cell["score"], fetched.json["model_calls"]) == ("FAIL", 0.5, 40)
    assert [request["stop"] for request in server.requests] == [[stop]] * 40
    assert command("report", "--json").json == fetched.json
    assert command("sql", "--json", "SELECT count(*) AS n FROM trials").json == [{"n": 40}]
    kept = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert cluster.token not in json.dumps(jobs_on(cluster)) and cluster.token.encode() not in kept

    # A log that is too long for one job comes in several.
    log = Store(tmp_path / ".pact").log(fetched.json["run"])
    monkeypatch.setattr(remote_runs, "PER_JOB", log.stat().st_size * 2 // 3)
    for name, value in cluster.laptop.items():
        monkeypatch.setenv(name, value)
    RemoteRun(Submissions(Store(tmp_path / ".pact"))).fetch(other := Store(tmp_path / ".other"))
    assert other.log(fetched.json["run"]).read_bytes() == log.read_bytes()

    again = cluster.submit(tmp_path, "--json", "--model", "m", "--set", f"stop={stop}", "--gate")
    assert (again.code, again.json["model_calls"], again.cell["score"], len(server.requests)) == (1, 1, 0.5, 40 + 1)


def test_the_guide_runs_as_written_but_for_its_tunnel_and_the_start_of_its_cluster(cluster, tmp_path, serve):
    env = hosting(tmp_path / "host", {"smollm2-360m": {"endpoint": serve(classifier).url}}) | cluster.laptop
    replacing = {"http://127.0.0.1:8265": cluster.url, "ssh -fN": ":", "ray start": ":"}

    printed = follow("run-on-a-cluster", tmp_path, env, replacing)

    assert not_printed("run-on-a-cluster", printed) == []
    cells = pact(tmp_path / "shop", "report", "--json").json["cells"]
    assert {cell["variant"]: cell["verdict"] for cell in cells} == {"base": "FAIL", "few-shot": "PASS"}


def test_a_cancelled_run_keeps_its_trials_and_resumes_on_the_cluster(cluster, tmp_path, serve):
    answered, hold = [], {"on": True}

    async def script(request):
        while hold["on"] and len(answered) >= 20:
            await asyncio.sleep(0.05)
        answered.append(question(request))
        return question(request)

    server, root, shared = serve(script), tmp_path / "workspace", tmp_path / "shared"
    workspace(root, {"m": {"endpoint": server.url, "api_key_env": "NODE_NAME", "limits": {"concurrency": 4}}}, cases=50)
    run = cluster.submit(root, "--json", "--store", shared).json["run"]
    wait_until(lambda: Store(shared).log(run).read_text().count('"type":"attempt"') == 20)

    twice = cluster.pact(root, "grid", "resume")
    cancelled = cluster.pact(root, "grid", "cancel", "--json")
    part = cluster.pact(root, "grid", "fetch", "--json")
    hold["on"] = False
    resumed = cluster.pact(root, "grid", "resume", "--wait", "--json")

    assert twice.code == 2 and "still running on the cluster" in twice.err
    assert (cancelled.code, cancelled.json["state"]) == (0, "cancelled")
    assert (part.code, part.json["stopped"], part.cell["passed"]) == (3, "interrupted", 20)
    assert (resumed.code, resumed.json["run"], resumed.cell["passed"]) == (0, run, 50)
    assert sorted(answered) == sorted(f"case {number}" for number in range(50))
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer cpu"}


def test_missing_keys_weights_and_room_come_back_as_bad_input_before_any_call(cluster, tmp_path, serve, monkeypatch):
    server, root, huge = serve(), tmp_path / "workspace", weights(tmp_path / "huge", 2**40)
    monkeypatch.setenv("ONLY_ON_THE_LAPTOP", "a key")
    keyed = {"endpoint": server.url, "api_key_env": "ONLY_ON_THE_LAPTOP"}
    workspace(root, {"fine": server.url, "keyed": keyed, "absent": {"weights": "/no/such/weights"}, "huge": huge})

    result = cluster.submit(root)

    assert result.code == 2
    assert "ONLY_ON_THE_LAPTOP, which is not set on 2 of the 2 nodes [missing-key]" in result.err
    assert "on the cluster, `absent` cannot be had" in result.err
    assert "on the cluster, `huge` does not fit" in result.err
    assert "models/catalog.yaml:" in result.err
    assert not (server.requests or starts(huge) or list(root.glob(".pact/submitted/*")))


def test_pact_and_the_workspaces_code_travel_and_only_what_is_missing_is_installed(cluster, tmp_path, serve):
    checks = [{"metric": "python", "ref": "loud.py:check"}]
    workspace(tmp_path, serve().url, suite={"checks": checks}, dependencies=["pyyaml", "shout>=1"])
    check = f"return shout('a') == 'A' and not pact.__file__.startswith({str(ROOT)!r})"
    write(tmp_path, {"loud.py": f"import pact\nfrom shout import shout\ndef check(case, answer):\n    {check}\n"})

    with cluster.running_the_jobs_own_pact():
        result = cluster.submit(tmp_path, "--wait", "--json")

    assert (result.code, result.cell["verdict"]) == (0, "PASS")
    (job,) = (job for job in jobs_on(cluster) if result.json["run"] in (job["submission_id"] or ""))
    assert job["runtime_env"]["pip"]["packages"] == ["shout>=1"]


def test_a_dependency_that_cannot_be_installed_is_said(cluster, tmp_path, serve):
    workspace(tmp_path, (server := serve()).url, dependencies=["shout>=2"])

    result = cluster.submit(tmp_path)

    assert (result.code, server.requests) == (2, [])
    assert "cannot install shout>=2" in result.err


@pytest.mark.parametrize(
    ("token", "said"), [("", "asks for a token, and none was found"), ("not-it", "does not accept this token")]
)
def test_a_missing_or_wrong_token_is_said(cluster, tmp_path, token, said):
    workspace(tmp_path, "http://127.0.0.1:9/v1")

    result = pact(tmp_path, "grid", "submit", "--address", cluster.url, env={"RAY_AUTH_TOKEN": token, "HOME": "/none"})

    assert result.code == 2
    assert said in result.err and "ray get-auth-token" in result.err


def test_the_token_is_also_read_from_rays_file(cluster, tmp_path, monkeypatch):
    write(tmp_path, {".ray/auth_token": cluster.token + "\n"})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("RAY_AUTH_TOKEN", raising=False)

    assert Dashboard(cluster.url).job("no-such-job").status == "LOST"
