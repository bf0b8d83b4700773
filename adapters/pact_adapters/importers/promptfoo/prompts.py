"""A config's prompts, and the messages that one comes to for a test.

- `prompts`: text or chat; inline, or in `.txt`, `.md`, `.j2`, `.json`, `.jsonl` and `.yaml` files → filled in for each
  test. The system message is `instructions`, and the rest the case's `input` or `turns`.
- Several prompts, or a system message that varies by test → variants where only the system message differs; otherwise
  an agent and a suite for each. Where a prompt has over 20 system messages, each stays in its case's `turns`.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from pact.errors import PactError, Place
from pact.evals.cases import MEDIA, TURNS
from pact.evals.ecma import SPACE
from pact.evals.json_search import STRICT
from pact.exchange.source import Part
from pact.loader.turns import read_turns, with_input
from pact.loader.yaml_nodes import read_yaml
from pact_adapters.importers.promptfoo.files import FILE, ConfigFiles, Unmappable
from pact_adapters.importers.promptfoo.templates import TemplateScope, template

_ELSEWHERE = ("exec:", "portkey://", "langfuse://", "helicone://")
_LIKE_A_PATH = re.compile(r"[^\n]*(\.(json|jsonl|yaml)|\.[^\n]{2,3})|[^\n]*[*/\\][^\n]*")
_LIKE_JSON = re.compile(r"""\{.*\}|\[\s*(["{\[\d-]|true|false|null).*\]""", re.DOTALL)
_BARE = re.compile(r"\{\{ *(\w+) *\}\}")
_NOT_JSON = object()


@dataclass(frozen=True)
class PromptfooPrompt:
    """One prompt of a config, as a template."""

    raw: str
    name: str
    parts: tuple[Part, ...] = ()

    @property
    def is_chat(self) -> bool:
        """Whether it is written as a list of messages."""
        return bool(_LIKE_JSON.fullmatch(raw := self.raw.strip(SPACE)) and raw[0] == "[") or raw.startswith("- role:")

    def render(self, scope: TemplateScope, prefix: str = "", suffix: str = "") -> tuple[str, dict[str, Any]]:
        """The system message, and the rest as the fields of a case."""
        raw = prefix + self.raw + suffix
        if (parsed := _json(raw)) is not _NOT_JSON:
            return _chat(_each_text(parsed, lambda text: template(text)(scope)))
        text = template(raw)(scope)
        if text.strip(SPACE).startswith("- role:"):
            return _chat(_yaml(text))
        if (parsed := _json(text)) is _NOT_JSON and not _LIKE_JSON.fullmatch(text.strip(SPACE)):
            parsed = [{"role": "user", "content": text}]
        return _chat(parsed)


def names_of_input(prompts: list[PromptfooPrompt]) -> set[str]:
    """`prompt`, and the variable that every prompt consists of, if there is one."""
    bare = {found and found[1] for found in (_BARE.fullmatch(prompt.raw.strip(SPACE)) for prompt in prompts)}
    return {"prompt", *filter(None, bare if len(bare) == 1 else ())}


def read_prompts(listed: Part, files: ConfigFiles, notes: list[str]) -> list[PromptfooPrompt]:
    if not listed:
        return [PromptfooPrompt("{{prompt}}", "prompt")]
    prompts: list[PromptfooPrompt] = []
    for entry in [listed] if listed.is_a(str) else listed.children() or list(listed):
        named, label = entry, entry if listed.is_a(dict) else entry["label"]
        if entry.is_a(dict):
            named = entry["raw"] or entry["id"]
            entry["config"].explain("a prompt's own settings are not sent; give them in the variant's `settings`")
        raw = str(entry.keys[-1]) if listed.is_a(dict) else named.value
        if not isinstance(raw, str) or not raw:
            raise entry.refusal("is no prompt", "give its text, or its file as `file://prompt.txt`")
        try:
            found = list(_texts(raw, named, files))
            for text, _, _ in found:
                _each_text(text if (parsed := _json(text)) is _NOT_JSON else parsed, template)
        except Unmappable as why:
            entry.explain(f"this prompt is left out: {why}")
            notes.append(f"The prompt at {entry.where} is left out: {why}.")
            continue
        for text, stem, parts in found:
            prompts.append(
                PromptfooPrompt(text, label.text() or stem or f"prompt-{len(prompts) + 1}", (named, label, *parts))
            )
    return prompts


def _texts(raw: str, at: Part, files: ConfigFiles) -> Iterator[tuple[str, str, list[Part]]]:
    if raw.startswith(_ELSEWHERE):
        raise Unmappable("it comes from a program or a service, and an import runs and fetches nothing")
    if not raw.startswith(FILE) and (" " in raw or not _LIKE_A_PATH.fullmatch(raw)) and not _names_a_file(raw, files):
        yield raw, "", []
        return
    for name in files.existing(raw, at):
        path = PurePath(name)
        if path.suffix not in (".txt", ".md", ".j2", ".json", ".jsonl", ".yaml", ".yml"):
            raise Unmappable(f"prompts in `{path.suffix}` files are not read")
        parts = [files.text(name)]
        texts = [text := parts[0].value]
        if path.suffix == ".txt":
            texts = [each.strip(SPACE) for each in re.split(r"(?m)^[ \t]*---[ \t]*$", text)]
        elif path.suffix == ".jsonl":
            texts = text.split("\n")
        elif path.suffix in (".json", ".yaml", ".yml"):
            parsed = _json(text) if path.suffix == ".json" else _NOT_JSON if "{%" in text else _yaml(text)
            texts = texts if parsed is _NOT_JSON else [json.dumps(_with_files(parsed, at, files, parts))]
        yield from ((text, path.stem, parts) for text in texts if text)


def _names_a_file(raw: str, files: ConfigFiles) -> bool:
    return not re.search(r"[\n{*]|://", raw) and bool(_LIKE_A_PATH.fullmatch(raw) and files.matching(raw))


def _with_files(messages: Any, at: Part, files: ConfigFiles, parts: list[Part]) -> Any:
    def loaded(text: str) -> Any:
        if not text.startswith(FILE):
            return text
        if "*" in text or text.endswith((".json", ".yaml", ".yml", ".csv")):
            raise Unmappable(f"a message is `{text}`, which is not one text")
        parts.append(files.text(files.existing(text, at)[0]))
        return parts[-1].value

    return _each_text(messages, loaded)


def _each_text(value: Any, change: Callable[[str], Any], depth: int = 0) -> Any:
    if depth > 8:
        raise Unmappable("it is JSON, but no list of messages")
    if isinstance(value, dict):
        return {key: _each_text(item, change, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change, depth + 1) for item in value]
    return change(value) if isinstance(value, str) else value


def _json(text: str) -> Any:
    try:
        return STRICT.decode(text)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _yaml(text: str) -> Any:
    try:
        return read_yaml(text, "").plain()
    except PactError as error:
        raise Unmappable(f"the prompt is no list of messages: {error.diagnostics[0].cause}") from None


def _chat(messages: Any) -> tuple[str, dict[str, Any]]:
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        raise Unmappable("promptfoo takes the prompt for JSON or YAML, and it is no list of messages")
    roles = [each.get("role") for each in messages]
    if None in roles or "system" in roles[1:] or ("user", "user") in pairwise(roles):
        raise Unmappable(
            "each message needs a `role`, only the first may be the system's, and no two of the user's meet"
        )
    try:
        with_input(fields := {TURNS: read_turns(messages, Place(""))}, "", Place(""))
    except PactError as error:
        raise Unmappable(f"its messages are no case: {error.diagnostics[0].cause}") from None
    if MEDIA in fields:
        raise Unmappable("a message has an image, a recording or a file; such files go in a case's `media`")
    turns = [turn for turn in fields[TURNS] if turn["role"] != "system"]
    system = "\n\n".join(turn["content"] for turn in fields[TURNS] if turn["role"] == "system")
    return system, {"input": turns[0]["content"]} if len(turns) == 1 else {"turns": turns}
