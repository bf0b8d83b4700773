"""Our changes to llama.cpp's source, most of which make a batch of requests faster on CPUs."""

import shutil
from pathlib import Path

from pact.digests import digest

_HEADERS = sorted(Path(__file__).parent.glob("*.h"))
_KERNELS, _SERVER = "ggml/src/ggml-cpu/traits.cpp", "tools/server/server-context.cpp"
_WHEN_STARTED = "// this slot still has a prompt to be processed\n"
_FENCED_JSON = 'p.literal("```json") + p.space() + response_format + p.space() + p.literal("```"),'
_KEPT_PATTERN = """thread_local std::map<std::basic_string<CharT>, std::basic_regex<CharT>> compiled;
const auto & expr = compiled.try_emplace(regex, regex, regex_flags).first->second;"""
# A file, a text that it holds once, and what replaces that.
_EDITS = (
    (_KERNELS, '#include "traits.h"\n', '#include "traits.h"\n#include "pact-kernels.h"\n'),
    (_KERNELS, "return false;\n}\n\nbool", "return pact_compute(params, op);\n}\n\nbool"),
    (_KERNELS, "return false;", "return pact_work_size(n_threads, op, size);"),
    (_SERVER, "void pre_decode() {", '\n#include "pact-prefix.h"\nvoid pre_decode() {'),
    (_SERVER, _WHEN_STARTED, "if (slot.state == SLOT_STATE_STARTED && !pact_share_prefix(slot)) return;\n"),
    # Attention takes the batch as a whole, and not slot by slot, so that it reads a shared cell once.
    ("src/llama-context.cpp", "cparams.auto_fkvr = cparams.kv_unified;", "cparams.auto_fkvr = false;"),
    # The tokenizer would compile its pattern again for each message of each request.
    ("src/unicode.cpp", "std::basic_regex<CharT> expr(regex, regex_flags);", _KEPT_PATTERN),
    # A fence around constrained JSON would use up `max_tokens`, as it cannot on other engines.
    ("common/chat-auto-parser-generator.cpp", _FENCED_JSON, ""),
)


def patches_digest() -> str:
    """A short digest, which changes whenever they do."""
    return digest([_EDITS, [header.read_text() for header in _HEADERS]]).removeprefix("sha256:")[:6]


def apply_patches(source: Path) -> None:
    """Changes the unpacked source, which is pinned by its digest."""
    for name, old, new in _EDITS:
        text = (source / name).read_text(encoding="utf-8")
        assert text.count(old) == 1, f"{name} should hold {old!r} once"
        (source / name).write_text(text.replace(old, new), encoding="utf-8")
    for header in _HEADERS:
        shutil.copy(header, source / "ggml/include")
