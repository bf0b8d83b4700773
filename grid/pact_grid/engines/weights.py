"""What a model's weights are, known without loading them, and where they lie on this node."""

import json
import math
import mmap
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from pact.digests import digest
from pact.ir.model import is_gguf
from pact.ir.precision import BITS, DTYPES, precision_name
from pact_grid.engines.gguf import GgufHeader, models_among, parts_of, read_header
from pact_grid.isolation.privacy import disable_telemetry, scrub
from pact_grid.protocol.pace import silent
from pact_grid.tap.chat_templates import ChatTemplate

_NEEDED = ["*.json", "*.safetensors", "*.txt", "*.model", "*.jinja", "*.tiktoken"]
_SUBFOLDERS = ["*/*"]
_DECODING = "generation_config.json"
_TOKENIZER = "tokenizer_config.json"
_TEMPLATES = ("chat_template.jinja", "chat_template.json")
_MISTRAL_TOKENIZERS = "tokenizer.model.v*"
_MISTRAL_NAMES = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "n_kv_heads": "num_key_value_heads",
    "max_seq_len": "max_position_embeddings",
}
_RECURRENT = re.compile(r"mamba|ssm_|^state_size|linear_(attention|attn|key)|hybrid_override|attn_type_list|conv_L_")
"""In a config's keys and its kinds of layer, the signs of layers that keep a state in place of keys and values."""
_STATE_SIZES = ("mamba_d_state", "ssm_state_size", "state_size", "linear_key_head_dim")
_ROW_LENGTHS = ("hidden_size", "intermediate_size", "moe_intermediate_size", "shared_intermediate_size")
_HUB_TIMEOUT = 20
_HEADER_STEP = 2**22
_LONGEST_HEADER = 2**26
"""A GGUF file gives its chat template after its tokenizer, which takes a few megabytes."""
_WIDTHS = {"float32": 4, "bfloat16": 2, "float16": 2}


class WeightsError(Exception):
    """The weights cannot be found, read or downloaded. Its text is the cause."""


@dataclass(frozen=True)
class _Layout:
    """How a folder of safetensors weights names its files."""

    format: str
    config: str
    stem: str
    tokenizers: tuple[str, ...]

    def tensors(self, names: Collection[str]) -> list[str]:
        """Those of a folder's files that hold this layout's weights. A folder may hold both layouts."""
        found = [name for name in names if name.endswith(".safetensors") and "/" not in name]
        return [name for name in found if name.startswith(_MISTRAL.stem) == (self is _MISTRAL)]


_TRANSFORMERS = _Layout("safetensors", "config.json", "model", (_TOKENIZER,))
_MISTRAL = _Layout("Mistral", "params.json", "consolidated", ("tekken.json", _MISTRAL_TOKENIZERS))


@dataclass(frozen=True)
class Lora:
    """A LoRA that is to be served over some weights."""

    memory: int
    """The bytes of its tensors once they are loaded: in float32, unless it is GGUF."""
    rank: int = 0
    features: tuple[str, ...] = ()
    """The options of PEFT's that it sets, beyond those of a plain LoRA."""
    is_gguf: bool = False
    digest: str = ""
    """Of its files' bytes."""
    stored_bytes: int = 0


@dataclass(frozen=True)
class Weights:
    """The size and shape of a model's weights."""

    revision: str
    """The hub's commit, or a digest of a folder's files."""
    stored_bytes: int
    width: int
    """Bytes per value, as stored."""
    cache_values: int
    """The keys and values that one token adds to the cache."""
    heads: int
    context: int | None
    on_disk: bool
    quantization: str | None = None
    """Of GGUF weights, and only of those."""
    samples_from_all: bool = False
    """Whether its makers' config asks for sampling, and sets no `top_k`."""
    layout: str = _TRANSFORMERS.format
    state_bytes: int = 0
    """A generous estimate of what its recurrent layers, if it has any, hold for one request."""
    template: ChatTemplate | None = None
    added_tokens: tuple[str, ...] = ()
    stored_as: str = "bf16"
    """Of safetensors weights: their precision, or the method that has quantised them, such as `awq`."""
    architectures: tuple[str, ...] = ()
    embedding_values: int = 0
    """In the matrices that turn tokens into vectors and back."""
    row_multiple: int = 256
    """What the lengths of its matrices' rows are all a multiple of."""
    lora: Lora | None = None

    @property
    def precision(self) -> str:
        """Their own."""
        return precision_name(self.quantization or self.stored_as)

    @property
    def is_fixed(self) -> bool:
        """Whether they can be served at no precision but their own."""
        return bool(self.quantization) or self.precision not in DTYPES

    def least_bytes(self, precision: str | None) -> int:
        """What they take at the least, at a precision."""
        bits = None if self.is_fixed else BITS.get(precision or "")
        return int(self.stored_bytes / self.width * bits / 8) if bits else self.stored_bytes

    @property
    def lora_memory(self) -> int:
        return self.lora.memory if self.lora else 0

    @property
    def format(self) -> str:
        return "GGUF" if self.quantization else self.layout

    def size(self, dtype: str | None) -> int:
        return self.stored_bytes * _WIDTHS.get(dtype or "", self.width) // self.width

    def cache_size(self, tokens: int, dtype: str | None) -> int:
        return tokens * self.cache_values * _WIDTHS.get(dtype or "", self.width)


def is_folder(source: str) -> bool:
    """Whether `source` is the path of a folder or a GGUF file, and not the name of a repository."""
    return source.startswith((".", "/", "~"))


def download_command(source: str, revision: str | None) -> str:
    repository, _, wanted = source.partition(":")
    only = ["--include", f"*{wanted}*"] if wanted else []
    return shlex.join(["hf", "download", repository, *only, *(["--revision", revision] if revision else [])])


def files_of(place: Path) -> list[Path]:
    """All that an engine reads of what `fetch_weights` gave."""
    if place.suffix.lower() == ".gguf":
        return [place.with_name(name) for name in parts_of(place.name)]
    patterns = [*_NEEDED, _MISTRAL_TOKENIZERS] if _layout_of(place) is _MISTRAL else _NEEDED
    return sorted(file for pattern in patterns for file in place.glob(pattern))


def header_of(file: Path) -> GgufHeader:
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return read_header(data)
    except (OSError, ValueError) as error:
        raise WeightsError(f"`{file.name}` cannot be read: {getattr(error, 'strerror', None) or error}") from None


def size_on_disk(source: str, revision: str | None) -> int | None:
    """The weights' bytes, or None unless they are whole on this node. It never uses the network."""
    if is_gguf(source):
        found = _gguf_on_disk(source, revision)
        return sum(file.stat().st_size for file in files_of(found[0])) if found else None
    folder = Path(source).expanduser() if is_folder(source) else _cached(source, revision)
    return _stored_bytes(folder) if folder and _layout_of(folder) else None


def describe_weights(source: str, revision: str | None) -> Weights:
    """Reads the weights' shape. Those on disk need no network; of others only the configs are downloaded."""
    if is_gguf(source):
        return _describe_gguf(source, revision)
    if is_folder(source):
        folder = Path(source).expanduser()
        if not (layout := _layout_of(folder)):
            if packed := models_among(file.name for file in folder.glob("*")):
                raise WeightsError(f"the folder holds GGUF weights: name the file, such as `{packed[0]}`")
            raise WeightsError(
                "the folder does not exist, or lacks `config.json`, its tokenizer or `.safetensors` files"
            )
        return _from_config(folder, layout, _fingerprint(folder), _stored_bytes(folder), on_disk=True)
    if (cached := _cached(source, revision)) and (layout := _layout_of(cached)):
        return _from_config(cached, layout, cached.name, _stored_bytes(cached), on_disk=True)
    import huggingface_hub as hub

    with asking_the_hub():
        info = hub.model_info(source, revision=revision, timeout=_HUB_TIMEOUT, files_metadata=True)
        sizes = {file.rfilename: file.size for file in info.siblings or ()}
        is_mistral = _MISTRAL.tensors(sizes) and not (_TRANSFORMERS.tensors(sizes) and _TOKENIZER in sizes)
        layout = _MISTRAL if is_mistral else _TRANSFORMERS
        if not layout.tensors(sizes):
            raise WeightsError("the repository has no `.safetensors` files; for GGUF, add a quantisation: `:Q4_K_M`")
        config = Path(hub.hf_hub_download(source, layout.config, revision=revision))
        for name in sizes.keys() & {_DECODING, _TOKENIZER, *_TEMPLATES}:
            hub.hf_hub_download(source, name, revision=config.parent.name)
        # The hub's count of parameters is no guide: it unpacks quantised ones, and keeps the type they are packed in.
        stored = sum(sizes[name] or _size_on_hub(source, name, revision) for name in layout.tensors(sizes))
    return _from_config(config.parent, layout, config.parent.name, stored, on_disk=False)


def fetch_weights(source: str, revision: str, tell: Callable[[str], None] = silent) -> Path:
    """The folder, or the first GGUF file, that holds exactly `revision`, downloaded if need be.

    `tell` is given the state of a download very often, and from any thread.
    """
    if is_folder(source):
        if describe_weights(source, None).revision != revision:
            raise WeightsError("the weights' files changed since the run was planned")
        return files_of(path)[0] if is_gguf(str(path := Path(source).expanduser())) else path
    if is_gguf(source) and (found := _gguf_on_disk(source, revision)):
        return found[0]
    if not is_gguf(source) and (cached := _cached(source, revision)):
        return cached
    import huggingface_hub as hub

    from pact_grid.engines.download_meter import metered_bar

    bar = metered_bar(tell)
    with asking_the_hub("the download failed"):
        if not is_gguf(source):
            only: dict[str, Any] = {"allow_patterns": _NEEDED, "ignore_patterns": _SUBFOLDERS}
            folder = Path(hub.snapshot_download(source, revision=revision, tqdm_class=bar, **only))
            if not _layout_of(folder):
                hub.snapshot_download(source, revision=revision, allow_patterns=[_MISTRAL_TOKENIZERS])
            return folder
        repository, names = source.partition(":")[0], _gguf_on_hub(source, revision)[1]
        parts = [hub.hf_hub_download(repository, name, revision=revision, tqdm_class=bar) for name in names]
        return Path(parts[0])


def gguf_file(source: str, revision: str) -> str:
    """The path of the first GGUF file within its repository."""
    if found := _gguf_on_disk(source, revision):
        return found[0].as_posix().rpartition(f"/{found[1]}/")[2]
    with asking_the_hub():
        return next(iter(_gguf_on_hub(source, revision)[1]))


@contextmanager
def asking_the_hub(otherwise: str = "they are not on disk, and the hub did not give them") -> Iterator[None]:
    try:
        yield
    except WeightsError:
        raise
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        from huggingface_hub import constants

        first_line = next(iter(str(error).strip().splitlines()), type(error).__name__)
        if constants.HF_HUB_OFFLINE:
            first_line = "HF_HUB_OFFLINE is set; unset it for one run to download them"
        raise WeightsError(f"{otherwise}: {scrub(first_line)[:200]}") from None


def _describe_gguf(source: str, revision: str | None) -> Weights:
    repository, _, wanted = ("", "", "") if is_folder(source) else source.partition(":")
    if found := _gguf_on_disk(source, revision):
        header, commit, stored = header_of(found[0]), found[1], sum(f.stat().st_size for f in files_of(found[0]))
    elif not wanted:
        raise WeightsError("the file, or one of its parts, does not exist; a path must start with `.`, `/` or `~`")
    else:
        import huggingface_hub as hub

        with asking_the_hub():
            commit, sizes = _gguf_on_hub(source, revision)
            # Notes which commit the revision is, so that the weights are found offline once they are here.
            hub.snapshot_download(repository, revision=revision, allow_patterns=["config.json"])
            header = _header_at(hub.hf_hub_url(repository, next(iter(sizes)), revision=commit))
            stored = sum(sizes.values())
    heads = header.number("{}.attention.head_count") or 1
    head_size = header.number("{}.attention.key_length") or header.number("{}.embedding_length") // heads
    values = 2 * header.number("{}.block_count") * (header.number("{}.attention.head_count_kv") or heads) * head_size
    quantization = wanted.upper().removesuffix(".GGUF") or header.quantization
    context = header.number("{}.context_length") or None
    text, for_tools = (header.values.get(f"tokenizer.chat_template{name}") for name in ("", ".tool_use"))
    template = ChatTemplate(text, for_tools) if isinstance(text, str) else None
    shape = {"num_hidden_layers": header.number("{}.block_count"), "hidden_size": header.number("{}.embedding_length")}
    state = _state_bytes(shape | {"state_size": header.number("{}.ssm.state_size")}) if header.is_recurrent else 0
    return Weights(
        commit, stored, 2, values, heads, context, bool(found), quantization, state_bytes=state, template=template
    )


def _gguf_on_disk(source: str, revision: str | None) -> tuple[Path, str] | None:
    """Its first file and its revision, if all its files are here."""
    if is_folder(source):
        files = files_of(Path(source).expanduser())
        return (files[0], _fingerprint(files[0])) if all(map(Path.is_file, files)) else None
    disable_telemetry()
    from huggingface_hub import constants

    repository, _, wanted = source.partition(":")
    home = Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"
    named = home / "refs" / (revision or "main")
    snapshot = home / "snapshots" / (named.read_text().strip() if named.is_file() else revision or "main")
    firsts = models_among((file.relative_to(snapshot).as_posix() for file in snapshot.rglob("*")), wanted)
    whole = wanted and len(firsts) == 1 and all(map(Path.is_file, files_of(snapshot / firsts[0])))
    return (snapshot / firsts[0], snapshot.name) if whole else None


def _gguf_on_hub(source: str, revision: str | None) -> tuple[str, dict[str, int]]:
    """The commit, and the size of each file."""
    import huggingface_hub as hub

    repository, _, wanted = source.partition(":")
    info = hub.model_info(repository, revision=revision, timeout=_HUB_TIMEOUT, files_metadata=True)
    sizes = {file.rfilename: file.size for file in info.siblings or ()}
    if len(firsts := models_among(sizes, wanted)) != 1:
        there = ", ".join(f"`{name}`" for name in (firsts or models_among(sizes))[:12]) or "none"
        raise WeightsError(f"the repository has {len(firsts) or 'no'} GGUF models for `{wanted}`; it has {there}")
    parts = parts_of(firsts[0])
    return info.sha or "", {name: sizes.get(name) or _size_on_hub(repository, name, revision) for name in parts}


def _size_on_hub(repository: str, name: str, revision: str | None) -> int:
    """A mirror of the hub may list its files without their sizes."""
    import huggingface_hub as hub

    url = hub.hf_hub_url(repository, name, revision=revision)
    return hub.get_hf_file_metadata(url, timeout=_HUB_TIMEOUT).size or 0


def _header_at(url: str) -> GgufHeader:
    """Reads a file on the hub only as far as its header goes."""
    import huggingface_hub as hub

    token = hub.get_token()
    headers = ({"Authorization": f"Bearer {token}"} if token else {}) | {"Range": f"bytes=0-{_LONGEST_HEADER - 1}"}
    start = b""
    with hub.get_session().stream("GET", url, headers=headers, timeout=_HUB_TIMEOUT) as response:
        for piece in islice(response.raise_for_status().iter_bytes(_HEADER_STEP), _LONGEST_HEADER // _HEADER_STEP):
            with suppress(ValueError):
                return read_header(start := start + piece)
    return read_header(start)


def _cached(source: str, revision: str | None) -> Path | None:
    disable_telemetry()
    from huggingface_hub import try_to_load_from_cache

    try:
        found = [try_to_load_from_cache(source, each.config, revision=revision) for each in (_TRANSFORMERS, _MISTRAL)]
    except ValueError:
        raise WeightsError("this is no repository's name, and a folder must start with `.`, `/` or `~`") from None
    return next(filter(_layout_of, (Path(config).parent for config in found if isinstance(config, str))), None)


def _layout_of(folder: Path) -> _Layout | None:
    """The layout in which the folder is whole, if there is one."""
    for layout in (_TRANSFORMERS, _MISTRAL):
        single = f"{layout.stem}.safetensors"
        index = folder / f"{single}.index.json"
        shards = set(read_json(index).get("weight_map", {}).values()) if index.is_file() else {single}
        has_tokenizer = any(file.is_file() for pattern in layout.tokenizers for file in folder.glob(pattern))
        if has_tokenizer and all((folder / name).is_file() for name in (layout.config, *shards)):
            return layout
    return None


def _stored_bytes(folder: Path) -> int:
    names = (_layout_of(folder) or _TRANSFORMERS).tensors([file.name for file in folder.iterdir()])
    return sum((folder / name).stat().st_size for name in names)


def _fingerprint(place: Path) -> str:
    """A digest of names, sizes and times: reading every byte would make each plan as slow as loading the model."""
    stats = {file.name: file.stat() for file in files_of(place)}
    return digest({name: [stat.st_size, str(stat.st_mtime_ns)] for name, stat in stats.items()})


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        raise WeightsError(f"`{path.name}` cannot be read as a JSON object") from None


def _template_in(folder: Path, tokenizer: dict[str, Any]) -> ChatTemplate | None:
    own_file, processors = (folder / name for name in _TEMPLATES)
    if own_file.is_file():
        return ChatTemplate(own_file.read_text("utf-8", "replace"))
    source = (read_json(processors) if processors.is_file() else tokenizer).get("chat_template")
    named = {each.get("name"): each.get("template") for each in source} if isinstance(source, list) else {}
    source = named.get("default", source)
    return ChatTemplate(source, named.get("tool_use")) if isinstance(source, str) else None


def _state_bytes(config: dict[str, Any]) -> int:
    """As if every layer were recurrent, twice as wide as the model, and kept its state in float32."""
    layers = config.get("layer_types") or ()
    only_attends = layers and set(layers) <= {"attention", "full_attention", "sliding_attention"}
    if only_attends or not any(_RECURRENT.search(str(name)) for name in (*config, *layers)):
        return 0
    state_size = next(filter(None, map(config.get, _STATE_SIZES)), 128)
    return math.prod((config.get("num_hidden_layers") or 1, 2, config.get("hidden_size") or 1, state_size, 4))


def _stored_as(config: dict[str, Any], layout: _Layout) -> str:
    """Where the config does not say, float32, which keeps any values."""
    if isinstance(quantized := config.get("quantization_config") or config.get("quantization"), dict):
        return str(quantized.get("quant_method") or "quantized")
    name = precision_name(str(config.get("dtype") or config.get("torch_dtype")))
    return name if name in DTYPES else "bf16" if layout is _MISTRAL else "f32"


def _embedding_values(config: dict[str, Any]) -> int:
    matrices = 1 if config.get("tie_word_embeddings", True) else 2
    return math.prod((matrices, config.get("vocab_size") or 0, config.get("hidden_size") or 0))


def _from_config(folder: Path, layout: _Layout, revision: str, stored_bytes: int, on_disk: bool) -> Weights:
    config = read_json(folder / layout.config)
    if layout is _MISTRAL:
        config = {_MISTRAL_NAMES.get(name, name): value for name, value in config.items()}
    architectures = config.get("architectures") or ()
    config |= config.get("text_config") or {}
    heads = config.get("num_attention_heads") or 1
    head_size = config.get("head_dim") or (config.get("hidden_size") or 0) // heads
    values = math.prod((2, config.get("num_hidden_layers") or 0, config.get("num_key_value_heads") or heads, head_size))
    width = _WIDTHS.get(config.get("dtype") or config.get("torch_dtype") or "", 2)
    decoding = read_json(folder / _DECODING) if (folder / _DECODING).is_file() else config
    samples = bool(decoding.get("do_sample") and not decoding.get("top_k"))
    context = config.get("max_position_embeddings")
    tokenizer = read_json(folder / _TOKENIZER) if (folder / _TOKENIZER).is_file() else {}
    return Weights(
        revision,
        stored_bytes,
        width,
        values,
        heads,
        context,
        on_disk,
        samples_from_all=samples,
        layout=layout.format,
        stored_as=_stored_as(config, layout),
        architectures=tuple(dict.fromkeys(map(str, (*architectures, *(config.get("architectures") or ()))))),
        embedding_values=_embedding_values(config),
        row_multiple=math.gcd(*(size for name in _ROW_LENGTHS if isinstance(size := config.get(name), int))),
        state_bytes=_state_bytes(config),
        template=_template_in(folder, tokenizer),
        added_tokens=tuple(each["content"] for each in (tokenizer.get("added_tokens_decoder") or {}).values()),
    )
