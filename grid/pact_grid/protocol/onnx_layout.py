"""An embedder's weights as a node has them: which files they are, and what they read."""

from typing import Literal, NamedTuple

GRAPHS = ("onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"


class OnnxLayout(NamedTuple):
    """What a worker must know to run an embedder's weights."""

    revision: str
    """The hub's commit, or a digest of a folder's files."""
    graph: str
    pooling: Literal["mean", "first"]
    """Which tokens' vectors make a text's, where the graph gives one for each token."""
    context: int | None
