"""promptfoo's HTTP provider as a remote agent.

- `providers`: `http`, `https` or a URL, with a JSON `body` to POST → a remote agent. `{{prompt}}` is its input; so is a
  body's only variable, where no provider is sent the prompt. `transformResponse` may be a path, such as
  `json.choices[0].text`, or `text`.
- Its `headers` → `headers`. One may be secret, and becomes `api_key_env`: the variable of `{{env.NAME}}`, or one that a
  note asks you to set. Its value is never copied. A second secret, or a template, needs `--allow-loss`.

One with chat prompts, several variables in its body, a query, a raw `request` or code is left out, with a note.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from pact.exchange.importer import Draft
from pact.exchange.source import Part
from pact.ir.target import WHOLE_REPLY
from pact.secrets.keys import NEVER_COPIED, is_key
from pact_adapters.importers.manifest_fields import is_plain_url
from pact_adapters.importers.promptfoo.files import FILE, Unmappable
from pact_adapters.importers.promptfoo.templates import OPENING

PROMPT = "prompt"

_READ = ("url", "method", "headers", "body", "transformResponse", "responseParser")
_CHANGE_NO_ANSWER = ("maxRetries", "timeout", "timeoutMs", "validateStatus", "tokenEstimation", "stateful")
_SLOT = re.compile(r"\{\{ *(\w+) *(\| *dump *)?(?:\| *safe *)?\}\}")
FROM_ENV = re.compile(r"\{\{ *env\.(\w+) *\}\}")
_STEP = re.compile(r"""\??\.([A-Za-z_$][\w$]*)|(?:\?\.)?\[(?:(\d+)|'([\w -]+)'|"([\w -]+)")\]""")
_PATH = re.compile(rf"(?:\(? *json *(?:, *text *)?\)? *=> *)?json(?P<steps>(?:{_STEP.pattern})+);?")


def is_http(provider_id: Any) -> bool:
    return isinstance(provider_id, str) and bool(re.match(r"https?($|://)", provider_id))


def slots_in(config: Part) -> set[str]:
    """The names that a provider's body is filled in with."""
    return {name for name, _ in _SLOT.findall(json.dumps(config["body"].value))}


def read_remote(provider_id: str, config: Part, inputs: set[str], draft: Draft) -> tuple[dict[str, Any], list[Part]]:
    """An agent's `remote`, and the parts that it is made of. `inputs` are the names that stand for the case's input."""
    if other := next((key for key, _ in config.items() if key not in (*_READ, *_CHANGE_NO_ANSWER)), None):
        raise Unmappable(f"a remote agent has nothing like its `{other}`")
    if not inputs:
        raise Unmappable("a remote agent is sent one text, and a prompt is a list of messages or a judge's")
    url = config["url"].text() or provider_id
    if OPENING.search(url) or is_key(url) or not is_plain_url(url):
        raise Unmappable("its URL is a template, or has a login or a query")
    if (config["method"].text() or "POST").upper() != "POST" or not config["body"]:
        raise Unmappable("a remote agent is only sent a POST with a body")
    parser = config["transformResponse"] or config["responseParser"]
    remote = {"http": url, "request": _request(config, inputs), "answer": _answer(parser.text())}
    parts = [config["url"], config["method"], config["body"], parser]
    for name, header in config["headers"].items():
        parts += _add_header(remote, name, header, draft)
    return remote, parts


def _request(config: Part, inputs: set[str]) -> Any:
    kinds = [str(header.value) for name, header in config["headers"].items() if name.lower() == "content-type"]
    body = config["body"].value
    if not all("json" in kind for kind in kinds) or (isinstance(body, str) and not kinds):
        raise Unmappable("its body is not sent as JSON")
    if others := slots_in(config) - inputs:
        raise Unmappable(f"its body has the variable `{min(others)}`, and a remote agent is sent only the input")
    if isinstance(body, str):
        try:
            body = json.loads(_SLOT.sub(lambda slot: f'"{{{{{slot[1]}}}}}"' if slot[2] else slot[0], body))
        except (ValueError, RecursionError):
            raise Unmappable("its body is no JSON before it is filled in") from None
    if not slots_in(config):
        raise Unmappable("its body has no `{{prompt}}`")
    if any(is_key(text, name) for name, text in _texts_in(body)):
        raise Unmappable("its body seems to hold a key")
    return _with_input(body)


def _texts_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield name, value
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else ((name, each) for each in value):
            yield from _texts_in(child, key)


def _with_input(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_input(child) for key, child in value.items()}
    if isinstance(value, list):
        return [*map(_with_input, value)]
    if not isinstance(value, str):
        return value
    is_dumped_inside = not _SLOT.fullmatch(value) and any(dump for _, dump in _SLOT.findall(value))
    if is_dumped_inside or OPENING.search(_SLOT.sub("", value)) or value.startswith(FILE):
        raise Unmappable("its body names a file, or has more of a template than `{{prompt}}`")
    return _SLOT.sub("{{ input }}", value)


def _answer(expression: str | None) -> str:
    """The path that a `transformResponse` reads."""
    if expression is None or expression.strip() == "text":
        return WHOLE_REPLY
    if not (path := _PATH.fullmatch(expression.strip())) or path["steps"].endswith(".length"):
        raise Unmappable("its `transformResponse` is more than a path such as `json.data.text`, and no code is run")
    return ".".join(map("".join, _STEP.findall(path["steps"])))


def _add_header(remote: dict[str, Any], name: str, header: Part, draft: Draft) -> list[Part]:
    """Gives the remote agent a header, and returns it if it is mapped. A secret becomes a variable's name."""
    value = header.text() or ""
    if name.lower() == "content-type":
        return [header]
    is_secret = is_key("?" if OPENING.search(value) else value, name, "headers") or bool(FROM_ENV.search(value))
    if not is_secret and not OPENING.search(value):
        remote.setdefault("headers", {})[name] = value
        return [header]
    if not is_secret or "api_key_env" in remote:
        header.restricts("a remote agent is sent one key, and no header that is a template")
        header.lose(NEVER_COPIED)
        return []
    is_bearer = name.lower() == "authorization" and value.startswith("Bearer ")
    remote |= {} if is_bearer else {"api_key_header": name}
    if variable := FROM_ENV.fullmatch(value.removeprefix("Bearer ") if is_bearer else value):
        remote["api_key_env"] = variable[1]
        return [header]
    # Each has a variable of its own, so that no server is sent another's key.
    remote["api_key_env"] = re.sub(r"\W+", "_", f"key_of_{remote['http'].split('/')[2]}_{name}", flags=re.ASCII).upper()
    header.lose(NEVER_COPIED)
    what = "what follows `Bearer`" if is_bearer else "the value"
    draft.note(
        f"Set `{remote['api_key_env']}` to {what} in the header `{name}` at {header.where}, which is not copied."
    )
    return []
