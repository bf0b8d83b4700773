"""Binaries that come with an input. A case holds each as a data URL, and a message as a typed part."""

import base64
import mimetypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

CAPABILITIES = {"image": "vision", "audio": "audio", "video": "video", "file": "documents"}
"""Each kind, with what a model's `capabilities` must have to take it."""
_AUDIO_FORMATS = {"mpeg": "mp3", "x-wav": "wav", "vnd.wave": "wav"}
_NEWER = {".webp": "image/webp", ".flac": "audio/flac", ".ogg": "audio/ogg", ".m4a": "audio/mp4"}
"""Python's own table lacks these. The system's is not read, so that a case is the same on every machine."""


class Binary(NamedTuple):
    """An image, a recording or a file in a message."""

    content_type: str
    encoded: str
    """In base64."""
    name: str | None = None
    """Only a file has one."""

    @property
    def kind(self) -> str:
        return kind_of(self.content_type)

    @property
    def data(self) -> bytes:
        return base64.b64decode(self.encoded)


def data_url(path: Path) -> str:
    kind = mimetypes.MimeTypes().guess_type(path.name)[0] or _NEWER.get(path.suffix.lower(), "application/octet-stream")
    return f"data:{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"


def content_type(url: str) -> str:
    return url[len("data:") : url.index(";")]


def kind_of(content: str) -> str:
    """Whether a content type is of an `image`, `audio`, `video` or another `file`."""
    family = content.partition("/")[0]
    return family if family in CAPABILITIES else "file"


def with_media(text: str, urls: Sequence[str]) -> str | list[dict[str, Any]]:
    """A message's content, in the OpenAI form."""
    return [*map(_part, urls), {"type": "text", "text": text}] if urls else text


def text_in(content: str | list[dict[str, Any]] | None) -> str:
    return content or "" if not isinstance(content, list) else "\n".join(p["text"] for p in content if "text" in p)


def parts_in(content: str | list[dict[str, Any]]) -> list[str | Binary]:
    """A message's texts and binaries, in order. Audio's content type is `audio/` and its format."""
    return list(map(_read, content)) if isinstance(content, list) else [content]


def _read(part: dict[str, Any]) -> str | Binary:
    if isinstance(body := part[part["type"]], str):
        return body
    if part["type"] == "input_audio":
        return Binary(f"audio/{body['format']}", body["data"])
    url = body.get("url") or body["file_data"]
    return Binary(content_type(url), url.partition(",")[2], body.get("filename"))


def _part(url: str) -> dict[str, Any]:
    kind, subtype = kind_of(content_type(url)), content_type(url).partition("/")[2]
    if kind == "audio":
        audio = {"data": url.partition(",")[2], "format": _AUDIO_FORMATS.get(subtype, subtype)}
        return {"type": "input_audio", "input_audio": audio}
    if kind == "file":
        name = "file" + (mimetypes.guess_extension(content_type(url)) or "")
        return {"type": "file", "file": {"filename": name, "file_data": url}}
    return {"type": f"{kind}_url", f"{kind}_url": {"url": url}}
