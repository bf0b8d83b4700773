import base64

import pytest

from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.teams import member

ALL = dict.fromkeys(("vision", "audio", "video", "documents"), True)


def kinds(request):
    content = request["messages"][-1]["content"]
    return " ".join(part["type"] for part in content) if isinstance(content, list) else "text"


@pytest.fixture
def shown(tmp_path, serve):
    def make(cases, agent=None, **models):
        server = serve(kinds)
        catalog = {
            name: {"endpoint": server.url, "capabilities": each} for name, each in (models or {"m": ALL}).items()
        }
        workspace(tmp_path, catalog, [{"input": "?", "media": k, "expected": v} for k, v in cases.items()], agent)
        write(tmp_path / "files", {name: b"\0" + name.encode() for name in ("a.PNG", "b.mp3", "c.mp4", "d.pdf")})
        return server

    return make


def test_each_kind_of_file_reaches_the_model_as_its_own_part_and_a_changed_one_is_asked_again(tmp_path, shown):
    cases = {"files/a.PNG": "image_url text", "files/b.mp3; files/c.mp4": "input_audio video_url text", "": "text"}
    server = shown(cases | {'["files/d.pdf"]': "file text"})

    assert run(tmp_path).cells[0].passed == 4
    write(tmp_path, {"files/a.PNG": b"other"})
    assert run(tmp_path).model_calls == 1 + 1
    image = server.requests[-1]["messages"][-1]["content"][0]["image_url"]["url"]
    assert image == f"data:image/png;base64,{base64.b64encode(b'other').decode()}"


def test_a_model_that_is_not_known_to_take_it_is_unsupported_before_any_call(tmp_path, shown):
    server = shown({"files/b.mp3": "input_audio text"}, deaf={"vision": True})

    (cell,) = run(tmp_path).cells

    assert (cell.verdict, server.requests) == ("UNSUPPORTED", [])
    assert "capabilities.audio" in cell.reasons[0]


def test_a_member_gets_the_media_with_the_case(tmp_path, shown):
    shown({"files/a.PNG": "image_url text"}, {"pattern": "market", "members": [member("a")]})

    assert run(tmp_path).cells[0].verdict == "PASS"


def test_the_contract_types_what_may_be_attached(tmp_path, shown, command):
    shown({"files/a.PNG": "image_url text"}, {"contract": {"evals": ["main"], "io": {"media": "image/*"}}})

    assert command("run", "bot", "?", "--attach", "files/a.PNG").out == "image_url text\n"
    assert "does not allow `audio/mpeg`" in command("run", "bot", "?", "--attach", "files/b.mp3").err
    assert "no file `gone.png`" in command("run", "bot", "?", "--attach", "gone.png").err
    write(tmp_path, {"evals/main/cases.csv": [{"input": "?", "expected": "x", "media": "files/d.pdf"}]})
    assert "`application/pdf`" in command("check").err


def test_a_team_that_would_drop_the_media_is_unsupported(tmp_path, shown):
    shown({"files/a.PNG": "text"}, {"pattern": "map-reduce", "members": [member("a"), member("b")]})

    assert run(tmp_path).cells[0].verdict == "UNSUPPORTED"
