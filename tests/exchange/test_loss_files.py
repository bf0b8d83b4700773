import json

import pytest

from tests.support.manifests import native


@pytest.mark.parametrize("format", ["bud-record", "a2a", "ossa"])
def test_each_registry_format_writes_a_report_of_one_shape_beside_its_file(tmp_path, command, format):
    root = native(tmp_path, description="Reads receipts.", examples=[{"input": "a", "output": "b"}])

    assert command("export", "-C", root, "--to", format, "-o", "out", "--allow-loss").code == 0

    report = json.loads((tmp_path / "out.loss.json").read_text())
    stated = {"schema": "pact.loss/v1", "direction": "export", "format": format, "allow_loss": True}
    assert report.items() >= stated.items()
    assert report.keys() == {*stated, "source", "mapped", "preserved", "lost", "notes", "files"}
    assert "/agents/bot/description" in {fate["path"] for fate in report["mapped"]}
    assert {fate["path"]: fate["reason"] for fate in report["lost"]}["/agents/bot/examples"]
