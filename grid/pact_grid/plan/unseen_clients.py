"""Finds, in a program's source, the clients whose calls of a model do not pass PACT. It runs none of the source."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pact.ir.target import App
from pact.loader.code_files import source_run_by
from pact.local_imports import syntax_of
from pact.steps.base_urls import names_base_url

FIX = "have it call OpenAI's or Anthropic's API at OPENAI_BASE_URL, ANTHROPIC_BASE_URL or AZURE_OPENAI_ENDPOINT"

_HOST = re.compile(r"https?://(?:[^/\s@]*@)?([\w.-]+(?::\d+)?)")
_OF_A_MODEL = re.compile(
    r"https?://(?:[^/\s@]*@)?(?:"
    r"api\.(?:openai|anthropic|groq|deepseek|cohere)\.com|api\.(?:mistral|x|fireworks|perplexity|cerebras|together)\.ai|"
    r"api\.together\.xyz|openrouter\.ai/api|generativelanguage\.googleapis\.com|[\w-]+\.openai\.azure\.com|"
    r"""[^\s"'`]+/(?:chat/completions|v1/messages|v1/responses)\b)"""
)
_CLIENT = re.compile(r"OpenAI|Anthropic|LiteLLM|\bLLM$|chat_model$|completion$")
_KEYWORDS = ("base_url", "api_base", "openai_api_base", "anthropic_api_url", "azure_endpoint")
_GLOBALS = ("openai.base_url", "openai.api_base", "openai.azure_endpoint", "litellm.api_base")
_IN_OTHER_LANGUAGES = re.compile(r"""(?i)(?:base_?url|endpoint)\W+(https?://[^\s"'`]+/(?:v1|openai)\b)""")
_OTHER_LIBRARY = re.compile(
    r"(?:google\.(?:genai|generativeai)|vertexai|groq|mistralai|cohere|ollama|together|azure\.ai\.inference|"
    r"langchain_(?:google_genai|google_vertexai|aws|groq|mistralai|cohere|ollama|together)|"
    r"anthropic\.(?:Async)?Anthropic(?:Bedrock|Vertex))\b"
)
_BEDROCK = "bedrock-runtime"


class UnseenClient(NamedTuple):
    """A place that reaches a model by a way that PACT cannot redirect."""

    file: str
    line: int
    server: str
    """Its host or its library, where the source says. Never a whole URL, which may hold a key."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f" ({self.server})" if self.server else "")


def unseen_in(app: App | None, root: Path) -> list[str]:
    """The places in a captured app of the workspace at `root`."""
    return [*map(str, unseen_clients(app.command, root / (app.folder or "")))] if app and app.steps else []


def unseen_clients(command: Sequence[str], folder: Path) -> list[UnseenClient]:
    """Those in the scripts that a command names and the local modules that they import, each server once."""
    folder = folder.resolve()
    files = source_run_by(command, folder)
    for script in (path for word in command if not (path := folder / word).is_relative_to(folder)):
        files += source_run_by([script.name], script.parent)
    texts = {path: _text_of(path) for path in files}
    reads_ours, dotenv = any(map(names_base_url, texts.values())), _text_of(folder / ".env")
    found: dict[object, UnseenClient] = {}
    for path, text in texts.items():
        places = _PythonFile(path, reads_ours, dotenv).places() if path.suffix == ".py" else _places_in_lines(text)
        for line, server in sorted(places):
            found.setdefault(server or (path, line), UnseenClient(os.path.relpath(path, folder), line, server))
    return [*found.values()]


def _text_of(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(encoding="utf-8", errors="replace")
    return ""


def _host_in(text: str) -> str:
    return found[1] if (found := _HOST.search(text)) else ""


def _places_in_lines(text: str) -> Iterator[tuple[int, str]]:
    has_client = "OpenAI" in text or "Anthropic" in text
    for number, line in enumerate(text.split("\n"), 1):
        found = _OF_A_MODEL.search(line) or (has_client and _IN_OTHER_LANGUAGES.search(line))
        if found and not (names_base_url(line) or line.lstrip().startswith(("#", "//", "/*", "*"))):
            yield number, _host_in(found[0])


class _PythonFile:
    """`reads_ours` says whether any file of the program names one of the variables that PACT sets."""

    def __init__(self, path: Path, reads_ours: bool, dotenv: str) -> None:
        self._nodes, self._reads_ours, self._dotenv = [*ast.walk(syntax_of(path))], reads_ours, dotenv
        self._values = defaultdict[str, list[ast.expr]](list)
        for target, value in self._assignments():
            self._values[target].append(value)

    def places(self) -> Iterator[tuple[int, str]]:
        """The line and the server of each."""
        for value in filter(self._is_unseen, self._base_urls()):
            yield value.lineno, _host_in(" ".join(_texts(self._sources(value))))
        yield from self._model_urls()
        for node in (each for each in self._nodes if isinstance(each, ast.Import | ast.ImportFrom)):
            names = (".".join(filter(None, (getattr(node, "module", ""), each.name))) for each in node.names)
            if not getattr(node, "level", 0):
                yield from ((node.lineno, found[0]) for found in map(_OTHER_LIBRARY.match, names) if found)

    def _assignments(self) -> Iterator[tuple[str, ast.expr]]:
        for node in self._nodes:
            if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                yield from ((ast.unparse(target), node.value) for target in targets)

    def _base_urls(self) -> Iterator[ast.expr]:
        """What it gives a client as its server, or writes over one of our variables."""
        for node in self._nodes:
            if isinstance(node, ast.Call) and _CLIENT.search(ast.unparse(node.func)):
                yield from (each.value for each in node.keywords if each.arg in _KEYWORDS)
        for target, values in self._values.items():
            if target in _GLOBALS or ("environ[" in target and names_base_url(target)):
                yield from values

    def _sources(self, value: ast.AST) -> list[ast.AST]:
        """The nodes of an expression, and of all that this file assigns to the names in it."""
        nodes, followed = [*ast.walk(value)], set[str]()
        for node in nodes:
            if isinstance(node, ast.Name | ast.Attribute) and (name := ast.unparse(node)) not in followed:
                followed.add(name)
                nodes += (part for each in self._values.get(name, ()) for part in ast.walk(each))
        return nodes

    def _is_unseen(self, value: ast.expr) -> bool:
        nodes = self._sources(value)
        texts, attributes = [*_texts(nodes)], [each.attr for each in nodes if isinstance(each, ast.Attribute)]
        if any(map(names_base_url, texts + attributes)) or ast.unparse(value) == "None":
            return False
        if {"getenv", "environ"} & {*attributes} and texts and not any(map(_host_in, texts)):
            # Where its variable is not set, the client takes ours.
            return any(text in os.environ or f"{text}=" in self._dotenv for text in texts if text)
        return any(map(_host_in, texts)) or not self._reads_ours

    def _model_urls(self) -> Iterator[tuple[int, str]]:
        """Less docstrings, and those that it falls back on where our variable is not set."""
        spared: set[ast.AST] = {node.value for node in self._nodes if isinstance(node, ast.Expr)}
        for node in self._nodes:
            if isinstance(node, ast.Call | ast.BoolOp | ast.IfExp) and any(map(names_base_url, _texts(ast.walk(node)))):
                spared.update(self._sources(node))
        for node in (each for each in self._nodes if isinstance(each, ast.Constant) and each not in spared):
            if isinstance(text := node.value, str) and (_OF_A_MODEL.match(text) or text == _BEDROCK):
                yield node.lineno, _host_in(text) or _BEDROCK


def _texts(nodes: Iterable[ast.AST]) -> Iterator[str]:
    return (each.value for each in nodes if isinstance(each, ast.Constant) and isinstance(each.value, str))
