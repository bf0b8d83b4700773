"""Every field that a user can write says what it means, since editors and the reference show that."""

import pytest

from pact.evals.assertions import Assertion
from pact.evals.check import check_class
from pact.ir.host import HostEntries
from pact.ir.schemas import described_schema
from pact.ir.workspace import Workspace
from pact.plugins import plugin_names

CHECKS = [check_class(name) for name in plugin_names("checks") if name != "deepeval"]


@pytest.mark.parametrize("document", [Workspace, HostEntries, Assertion, *CHECKS], ids=lambda kind: kind.__name__)
def test_every_field_has_a_description(document):
    schema = described_schema(document)
    kinds = {document.__name__: schema} | schema.get("$defs", {})
    fields = {f"{kind}.{name}": field for kind in kinds for name, field in kinds[kind].get("properties", {}).items()}

    assert fields
    assert [name for name, field in fields.items() if not field.get("description")] == []
