"""Binds empty weights to an imagined machine. No engine runs."""

from itertools import pairwise
from pathlib import Path

from pact.ir.quantities import GIB
from pact_grid.engines.engine import Install, command_for
from pact_grid.engines.weights import describe_weights
from pact_grid.plan.bindings import bind
from pact_grid.plan.survey import ModelAvailability, NodeSurvey
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace
from tests.support.files import write
from tests.support.stand_in_engine import weights

VLLM = Install("vllm", "0.35.0", ("gpu",))


def bound(root, files=None, serving=None, decoding=None, size=GIB, context=32768, capabilities=None, **machine):
    """The model `m`, on vLLM and by default one idle GPU of 80 GiB. `files` replace those of the weights."""
    entry = weights(root / "weights", size, context) | {"serving": serving or {}, "capabilities": capabilities or {}}
    write(root / "weights", files or {})
    workspace(root, {"m": entry})
    models = {"m": ModelAvailability(describe_weights(entry["weights"], None))}
    machine = {"gpu_ids": ("0",), "gpu_memory": 80 * GIB} | machine
    node = NodeSurvey("here", 8, 64 * GIB, engines={"vllm": VLLM}, models=models, **machine)
    return bind(open_workspace(root), "m", decoding or {}, [node], "auto", None)


def command_of(binding):
    """Each word of its engine's command with the one after it. Of two equal words, the later counts."""
    return dict(pairwise(command_for(VLLM, binding.launch, Path("/weights"), 8123).arguments))
