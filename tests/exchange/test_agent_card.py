import json
from collections.abc import Sequence

import pytest
from a2a.types import AgentCard
from google.api.field_behavior_pb2 import REQUIRED, field_behavior
from google.protobuf.json_format import ParseDict

from pact.errors import PactError
from tests.support.commands import ROOT
from tests.support.manifests import exported, imported, native, reasons, source


def require_whole(message):
    """The parser refuses unknown fields, but not missing ones."""
    given = dict(message.ListFields())
    for field in message.DESCRIPTOR.fields:
        assert field in given or REQUIRED not in field.GetOptions().Extensions[field_behavior], field.full_name
        if field in given and field.message_type and not field.message_type.full_name.startswith("google."):
            for child in given[field] if isinstance(given[field], Sequence) else [given[field]]:
                require_whole(child)


def card_of(root, **choice):
    document, report = exported(root, "a2a", **choice)
    require_whole(card := ParseDict(document, AgentCard()))
    return card, report


def test_a_card_has_the_agents_name_media_and_address(tmp_path):
    io = {"media": ["image", "application/pdf"], "output": {"total": "number"}}
    root = native(tmp_path, description="Reads receipts.", version="3", owner="Us", contract={"io": io})
    card, report = card_of(root, url="https://us.example.com/bot")
    assert (card.name, card.description, card.version) == ("bot", "Reads receipts.", "3")
    assert (card.provider.organization, card.provider.url) == ("Us", "https://us.example.com")
    assert card.supported_interfaces[0].url == "https://us.example.com/bot"
    assert card.default_input_modes == ["text/plain", "image/*", "application/pdf"]
    assert card.default_output_modes == ["application/json"]
    assert not report.notes and "/agents/bot/instructions" in reasons(report.lost)


def test_with_no_url_it_names_one_that_never_resolves(tmp_path):
    card, report = card_of(native(tmp_path, choices=["a", "b"]))
    assert card.supported_interfaces[0].url == "https://agent.invalid/" and card.default_output_modes == ["text/plain"]
    assert any("`--url`" in note for note in report.notes)


@pytest.mark.parametrize("url", ["desk", "https://me:hush@desk.example.com"])
def test_a_url_that_cannot_be_published_is_refused(tmp_path, url):
    with pytest.raises(PactError, match="--url"):
        card_of(native(tmp_path), url=url)


def test_members_are_skills():
    card, _ = card_of(ROOT / "examples/support-team")
    assert [(skill.id, skill.description) for skill in card.skills][1] == (
        "member:billing",
        "invoices, payments and refunds",
    )


def test_it_publishes_offers_and_extensions_but_nothing_inner(tmp_path):
    card, _ = card_of(imported(tmp_path, source("bud/desk.bud.yaml"), allow_loss=True).root)
    ids = ["agent:library-desk", "skill:house-style", "skill:renewals", "capability:lending"]
    assert [skill.id for skill in card.skills] == ids
    assert card.capabilities.extensions[0].params["x-review"]["by"] == "circulation"
    assert not any(inner in str(card) for inner in ("You work", "renews twice", "shelves", "Is it rude", "haiku"))


def test_the_command_needs_leave_to_lose_the_rest(tmp_path, command):
    root = native(tmp_path)
    assert command("export", "-C", root, "--to", "a2a", "-o", "card.json").code == 1
    assert not (tmp_path / "card.json").exists()
    assert command("export", "-C", root, "--to", "a2a", "-o", "card.json", "--allow-loss").code == 0
    assert ParseDict(json.loads((tmp_path / "card.json").read_text()), AgentCard()).name == "bot"
