import json
import zipfile

import pyarrow.parquet as pq
import pytest

from tests.support.commands import workspace, write
from tests.support.grids import number
from tests.support.model_server import failure
from tests.support.scripts import calling, tool_results

KEY = "sk-planted-5f1c9a7e3b2d4086"
CODE = """
import os

def peek():
    return os.environ["SHOP_ACCESS"]

def judge(case, answer):
    if case.input.endswith("3"):
        raise ValueError(peek())
    return False, f"it is not {peek()}"
"""


def contents(path):
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return (
        json.dumps(pq.read_table(path).to_pylist(), default=str).encode()
        if path.suffix == ".parquet"
        else path.read_bytes()
    )


@pytest.mark.parametrize("adapter", ["reference", "pydantic-ai"])
def test_a_key_reaches_no_log_store_report_bundle_or_pack(tmp_path, serve, command, keys, monkeypatch, adapter):
    """The server, a tool and a check each hand it back, and its variable is not named like a secret."""

    def leaky(request):
        sent = server.headers[-1]["Authorization"]
        if number(request) == 0:
            return failure(400, f"not for {sent}")
        return f"{sent} {tool_results(request)}" if tool_results(request) else calling(("peek", {}))

    server = serve(leaky)
    monkeypatch.setenv("SHOP_ACCESS", KEY)
    agent = {"tools": {"peek": {"ref": "leaks.py:peek", "read_only": True}}}
    suite = {"checks": [{"metric": "python", "ref": "leaks.py:judge"}]}
    workspace(tmp_path, {"m": {"endpoint": server.url, "api_key_env": "SHOP_ACCESS"}}, 4, agent, suite)
    write(tmp_path, {"leaks.py": CODE, ".env": f"SHOP_ACCESS={KEY}\n"})

    done = [command("grid", "run", "--ray", "off", "--adapter", adapter), command("sql", "FROM trials", "--json")]
    done += [command("report", "-o", f"report.{form}") for form in ("html", "json", "md", "xml", "csv", "parquet")]
    done += [command("seal", "--key", keys[0], "-o", "run.zip"), command("pack", "export", "-o", "pack.zip")]

    assert [each.code for each in done] == [3] + [0] * 9
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}" and done[1].out.count("[secret]") >= 8
    assert not any(KEY in each.out + each.err for each in done)
    holders = [path.name for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in contents(path)]
    assert holders == [".env"]
