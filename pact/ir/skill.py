"""Skills, in the `SKILL.md` convention: a folder with that file, whose front matter has a description."""

import re
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator

from pact.ir.document import Document, Form, invalid, is_extension

SKILL_FILE = "SKILL.md"
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_DECLARATION = re.compile(r'\s*(\{\s*)?"?host"?: *true\s*(\}\s*)?')
_COMMENT = re.compile(r"#.*")
_MAX_FRONT_MATTER = 20_000
_FIX = 'start it with a line `---`, then `description: "when to use it"`, then `---`'


class Skill(Document):
    """A parsed skill: what it is for, its instructions, and its files."""

    description: str
    body: str
    files: dict[str, str] = {}
    """Its other text files, by their paths in its folder."""
    host: bool = False
    """A host owns it. Until one binds it, it has no description."""


def is_hosted(written: Any) -> bool:
    return isinstance(written, dict) and written.get("host") is True


def read_skill(written: Any) -> Skill:
    """Parses the text of a `SKILL.md`, or a skill's folder as a payload."""
    if is_hosted(written) and not any(name.casefold() == SKILL_FILE.casefold() for name in written):
        return Skill(description="", body="", host=True)
    files = _flat(written) if isinstance(written, dict) else {SKILL_FILE: written}
    name = next((name for name in files if name.casefold() == SKILL_FILE.casefold()), SKILL_FILE)
    text = files.pop(name, None)
    if not isinstance(text, str):
        raise invalid(f"the skill has no `{SKILL_FILE}` that is UTF-8 text", "add one, or save it so", "bad-skill")
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if not (match := _FRONT_MATTER.match(text)):
        raise invalid(f"`{SKILL_FILE}` has no front matter", _FIX, "bad-skill")
    body = text[match.end() :].strip()
    return Skill(description=_description(match[1]), body=body, files=files, host=is_hosted(written))


def _description(front_matter: str) -> str:
    if len(front_matter) > _MAX_FRONT_MATTER:
        cause = f"the front matter has over {_MAX_FRONT_MATTER:,} characters"
        raise invalid(cause, "move the rest below the second `---`", "too-large")
    try:
        # Not libyaml, which deep nesting would crash.
        fields = yaml.load(front_matter.replace("\xa0", " "), yaml.BaseLoader)
    except RecursionError:
        raise invalid("the front matter is nested too deep", "flatten it", "too-large") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1} of the front matter is not YAML" if mark else "it holds a control character"
        raise invalid(cause, "put quotes around a description that holds `: `, and use no tabs", "bad-skill") from None
    description = fields.get("description") if isinstance(fields, dict) else None
    if not isinstance(description, str) or not description.strip():
        raise invalid(f"the front matter of `{SKILL_FILE}` has no `description`", _FIX, "bad-skill")
    return description.strip()


def _flat(folder: dict[str, Any], above: str = "") -> dict[str, str]:
    files = {}
    for name, content in folder.items():
        if isinstance(content, str):
            files[above + name] = content
        elif isinstance(content, dict) and "$file" not in content:
            files |= _flat(content, f"{above}{name}/")
    return files


def _readable(written: Any) -> Any:
    if isinstance(written, str) and _DECLARATION.fullmatch(_COMMENT.sub("", written.removeprefix("\ufeff"))):
        return {"host": True}  # `skills/NAME.yaml`, which as a payload comes as text.
    for key in written if is_hosted(written) else ():
        if key not in ("host", "description") and not is_extension(key):
            raise invalid(f"the skill is the host's, so it cannot have `{key}`", "remove that, or `host`", "bad-skill")
    read_skill(written)
    return written


SkillSource = Annotated[Any, Form.PAYLOAD, AfterValidator(_readable)]
