"""Describes an embedder's ONNX weights. They need no engine, since each worker runs them itself."""

from collections.abc import Callable
from pathlib import Path

from pact.digests import digest
from pact.ir.expressions import look_up
from pact_grid.engines.weights import WeightsError, asking_the_hub, is_folder, read_json
from pact_grid.isolation.privacy import disable_telemetry
from pact_grid.protocol.onnx_layout import GRAPHS, TOKENIZER, OnnxLayout

_CONFIG, _POOLING = "config.json", "1_Pooling/config.json"
_LENGTHS = {
    "sentence_bert_config.json": "max_seq_length",
    "tokenizer_config.json": "model_max_length",
    _CONFIG: "max_position_embeddings",
}


def describe_onnx(source: str, revision: str | None) -> OnnxLayout:
    """Weights on disk need no network; of others only the configs are downloaded. Raises `WeightsError`."""
    if is_folder(source):
        folder = Path(source).expanduser()
        stats = {name: file.stat() for name in (*GRAPHS, TOKENIZER) if (file := folder / name).is_file()}
        stamp = digest({name: [stat.st_size, str(stat.st_mtime_ns)] for name, stat in stats.items()})
        return _layout(folder, stamp, stats.__contains__)
    disable_telemetry()
    import huggingface_hub as hub

    with asking_the_hub():
        if isinstance(config := hub.try_to_load_from_cache(source, _CONFIG, revision=revision), str):
            folder = Path(config).parent
            if _is_whole(folder):
                return _layout(folder, folder.name, lambda name: (folder / name).is_file())
        folder = Path(hub.hf_hub_download(source, _CONFIG, revision=revision)).parent
        names = set(hub.list_repo_files(source, revision=folder.name))
        for name in names & {_POOLING, *_LENGTHS}:
            hub.hf_hub_download(source, name, revision=folder.name)
    return _layout(folder, folder.name, names.__contains__)


def is_on_disk(source: str) -> bool:
    """Whether `describe_onnx` would find these weights without a network. It is quick, and imports little."""
    if is_folder(source):
        return True
    from huggingface_hub import constants

    snapshots = Path(constants.HF_HUB_CACHE, f"models--{source.replace('/', '--')}", "snapshots")
    return any(_is_whole(config.parent) for config in snapshots.glob(f"*/{_CONFIG}"))


def _is_whole(folder: Path) -> bool:
    return (folder / TOKENIZER).is_file() and any((folder / name).is_file() for name in GRAPHS)


def _layout(folder: Path, revision: str, has: Callable[[str], bool]) -> OnnxLayout:
    if not ((graph := next(filter(has, GRAPHS), None)) and has(TOKENIZER)):
        raise WeightsError(f"an embedder's weights need `{TOKENIZER}`, and `{'` or `'.join(GRAPHS)}`")
    configs = {name: read_json(folder / name) for name in (_POOLING, *_LENGTHS) if (folder / name).is_file()}
    modes = [name for name, is_on in configs.get(_POOLING, {}).items() if name.startswith("pooling_mode_") and is_on]
    if modes not in ([], ["pooling_mode_mean_tokens"], ["pooling_mode_cls_token"]):
        raise WeightsError(f"they ask for `{modes[-1]}`, which only a server can give; name one as the `endpoint`")
    lengths = [look_up(configs, [name, field]) for name, field in _LENGTHS.items()]
    context = min((each for each in lengths if isinstance(each, int) and each > 0), default=None)
    return OnnxLayout(revision, graph, "first" if "pooling_mode_cls_token" in modes else "mean", context)
