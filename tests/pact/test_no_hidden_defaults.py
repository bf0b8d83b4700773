"""No default that limits what an agent or a search can do lives outside the built-in profile.

A number in the code that runs them is such a default until it is listed here, under the reason why it is none.
"""

import ast
from collections import Counter

import pytest

from pact.ir.profile import Profile, built_in_profile
from pact.ir.workspace import Workspace
from pact.loader.shapes import shape_of
from tests.support.commands import ROOT

RUNNING = ["pact/ir", "pact/harness", "pact/evals"]
RUNNING += [f"grid/pact_grid/{name}" for name in ("protocol", "plan", "workers", "tools", "tap", "engines")]
RUNNING += ["grid/pact_grid/optimize", "grid/pact_grid/resolve"]

NO_DEFAULTS = {
    "a unit, or an estimate that only sizes something": {
        "a GiB": [2**30],
        "the largest whole number that a float holds": [2**53],
        "a prompt's size: characters, bytes and tokens": [4, 5, 4, 256, 200, 64],
        "a usual answer's tokens, and a usual number of branches": [256, 3, 3],
        "a search's costs: bytes to a token, tokens to an example's turn, slack and retries": [3, 6, 30, 1.25, 0.02],
        "the index of cases and of their overlap": [256, 256, 24, 1000, 64],
        "the tokens that an embedder adds to a text, and those that one of unknown length reads": [8, 512],
        "a similarity's digits and rounding, and the fewest labels that make a list": [6, 1e-4, 3],
        "a weight's width, and a cache's block": [2, 32],
        "a converted file's other parts, its rows and its embeddings": [2**24, 256, 2],
        "the captured cases that size an estimate, and a judge's usual ruling": [200, 64],
        "a simulated user's usual turns and words": [4, 40],
        "the bounds of HTTP statuses": [300, 400, 500, 1000, 1000],
        "the share that a cascade is taken to hand on, where it is only ranked": [0.5],
        "the requests that a cost is given for, and the largest count of tokens": [1000, 10**9],
    },
    "a guard against input that would exhaust the machine": {
        "an expression's length, depth, items and result": [500, 50, 1000, 10_000_000],
        "a skill's front matter, a lock, and a file of code": [20_000, 16 * 2**20, 2**24],
        "a GGUF header's lists, keys and numbers": [4_000_000, 10_000, 1024],
        "a request, a response, and the text searched for JSON": [64 * 2**20, 64 * 2**20, 50_000],
        "the sandbox's output, seconds and memory": [10_000_000, 60, 2**30],
        "the words of a message whose slots are filled": [500],
        "the A2A conversations kept": [20_000],
        "a header of weights, a text in it, and a box of LaTeX": [2**26, 2**20, 2000],
        "a LoRA's header, and the responses kept for a later request": [2**26, 10_000],
        "the seconds for a pattern, a plug-in's and a Python check, and for loading one": [10, 60, 60, 120],
    },
    "it sets the pace, or tells a dead peer from a slow one, and changes no answer": {
        "tool calls, tool servers, their starts, and random candidates at once": [16, 32, 4, 4],
        "the new objects between searches for garbage, at the start and later": [300_000, 50_000],
        "the texts in a request for embeddings, and the tries where its server changes its model": [32, 2],
        "when a worker saves and sends": [2.0, 0.015],
        "the size from which a digest is remembered, and a header's read": [16 * 2**20, 2**22],
        "timeouts of an engine, the hub, a connection and a probe": [120.0, 20, 5, 15],
        "backoffs, and when an endpoint is down": [0.5, 10.0, 900.0, 20.0],
        "a cap on tokens that grows until the answer fits": [1024, 128, 4, 0.95],
        "an idle connection, an outage, and asking a server for its context": [4, 60.0, 10],
        "how requests share a llama.cpp cache": [0.95, 48, 4, 32, 8, 32, 64, 1 / 3],
        "a conversion's polling and progress, and a build's jobs": [0.05, 5, 4],
        "isolated checks: processes, a batch, and when one is quick or stalled": [4, 128, 0.05, 0.25],
        "the texts that are embedded at once": [64],
    },
    "how an engine is sized where `serving`, which a profile may set, leaves that to us": {
        "contexts, slots and batches": [4, 4, 8, 16],
        "shared slots, a hybrid model's batch, and the answer's share of a context": [16, 32, 0.75],
        "the usable share of a GPU's memory": [0.9],
    },
    "how much is shown or warned of": {
        "the decimals of an estimate in dollars": [6],
        "a quotation, a cause, a difference, a name and an engine's last output": [200, 20, 320, 300, 200, 2**20],
        "lines of a diff, exclusions, and cases advised": [40, 15, 10_000],
        "rejected candidates, and the first few of a list": [8, 3, 5],
        "the part of a refusal that is searched": [4000],
        "fields, paths, values and details in a mark, and a converter's last output": [200, 10, 8, 120, 8, 4096],
        "the seconds between lines of progress, and those that the time left is judged from": [10, 300],
        "a percentage's digits": [3, 9],
        "the points of a cascade's curve, and the runs that a prune keeps": [100, 10],
        "what makes two inputs near copies": [4, 0.7],
    },
    "what a check, a command or a code means": {
        "a check's threshold, an amount with no bound, and conformance's epsilon": [0.5, 1e9, 0.05],
        "how an answer's words and decoration are read": [8, 48, 24, 4],
        "the words around an expected number, and the fewest that echo a user": [8, 5],
        "how a prompt that a server has cut is told": [16, 2048, 0.85, 3, 1.1, 4, 512, 200, 40],
        "the runs of reference calls that show them to repeat": [2],
        "the longest name that servers take for a tool": [64],
        "ECMAScript's spaces": [0x2000, 0x200B],
        "the length from which a text is distinct": [8],
        "the length from which a trained text is distinct": [8],
        "the weight of an example in a vote, and the threshold of a program's steps": [0.05, 0.5],
        "the seconds for which a reply of unknown weights is reused": [86_400],
        "slot filling's beam, unseen words and signs, digits, and a long number": [8, 1e-3, 0.1, 9, 4],
        "the budget for thinking that stands for a low effort": [2048],
        "DeepEval's groups of metrics, and the recordings that one compares": [3, 2, 2],
        "the kinds of work left, and the version of the rules for tools": [2, 3, 2],
        "the former defaults, by which an old lock is read": [512, 200],
    },
    "a step of an optimiser's method, which the profile's `search` bounds": {
        "DSPy's demos, instructions, minibatch and trials": [4, 6, 4, 25, 5],
        "the misses sought, and the draws of examples": [24, 2, 2],
        "GEPA's minibatch, proposals and patience": [8, 4, 5, 250],
        "the power that a cascade's threshold leaves the test": [0.8],
        "the shares of the budget in `auto`": [0.5, 0.8],
        "the first round of a race, and the least validation": [12, 3],
        "a race's doubt and oversampling, and the draws without a gain": [1.5, 2, 2],
        "the first unsure cases that a model is asked, and the lead that it needs": [32, 2],
        "GEPA's most proposals and cases to compare, and how much larger a reflector is": [8, 16, 2],
        "the search of steps: rounds, their growth, dropping, and what is kept": [16, 3, 0.005, 0.02, 256, 400, 2],
    },
}
"""By value, so that a number may be renamed or moved, and none added or changed unseen."""


def is_number(node):
    """0 and 1 stand for "none" and "no more than one" everywhere."""
    if isinstance(node, ast.BinOp):
        return all(
            type(getattr(each, "value", None)) in (int, float) or is_number(each) for each in (node.left, node.right)
        )
    return isinstance(node, ast.Constant) and type(node.value) in (int, float) and node.value not in (0, 1)


def defaults_at(node):
    match node:
        case ast.Assign() | ast.AnnAssign():
            return [node.value]
        case ast.arguments():
            return [*node.defaults, *node.kw_defaults]
        case ast.BoolOp(op=ast.Or()):
            return node.values
        case ast.IfExp():
            return [node.body, node.orelse]
        case ast.Call():
            name = getattr(node.func, "id", getattr(node.func, "attr", None))
            named = [each.value for each in node.keywords if each.arg in ("default", "max_tokens", "max_steps")]
            return named + (node.args if name in ("Field", "get", "min", "range", "islice", "wait_for") else [])
    return []


def numbers_in(node, name=None, only=ast.AST):
    """Each constant, field's default, parameter's default, fallback and cap, as its holder's name and its value."""
    if name is None and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        name = node.name
    elif name is None and isinstance(node, ast.Assign | ast.AnnAssign):
        name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    if isinstance(node, only):
        yield from ((name, eval(ast.unparse(each))) for each in defaults_at(node) if is_number(each))
    for child in ast.iter_child_nodes(node):
        yield from numbers_in(child, name, only)


def test_every_number_in_the_code_that_runs_agents_is_accounted_for():
    scopes = dict.fromkeys(RUNNING, ast.AST) | {"grid/pact_grid/cli": ast.arguments}
    assert all((ROOT / folder).is_dir() for folder in scopes)
    places = [
        (f"{path.stem}:{name}", value)
        for folder, only in scopes.items()
        for path in (ROOT / folder).rglob("*.py")
        for name, value in numbers_in(ast.parse(path.read_text("utf-8")), only=only)
        if name not in ("version", "priority", "cpu_priority")
    ]
    found = Counter(value for _, value in places)
    listed = Counter(value for group in NO_DEFAULTS.values() for values in group.values() for value in values)

    new = {value: [place for place, held in places if held == value] for value in found - listed}
    assert not new, f"one of each is new; move it into pact/ir/profile.yaml, or list why it limits nothing: {new}"
    assert not listed - found, f"no longer there: {list((listed - found).elements())}"


@pytest.mark.parametrize(
    "code",
    [
        "top = 3",
        "top = 2**16 * 4",
        "class Retriever:\n    top: int = 3",
        "class Retriever:\n    top: int = Field(3, gt=0)",
        "def top(budget=1000): ...",
        "def top(*, margin=0.05): ...",
        "def top(): return steps or 25",
        "def top(): return steps if steps else 25",
        "def top(): return min(steps, 25)",
        "def top(): return settings.get('max_tokens', 512)",
        "def top(): return Settings(max_tokens=512)",
    ],
)
def test_the_audit_sees_a_new_default(code):
    assert [name for name, _ in numbers_in(ast.parse(code))] == ["top"]


def documents_in(shape, seen):
    if shape and shape.document and shape.document not in seen:
        seen.add(shape.document)
        for name in shape.document.model_fields:
            documents_in(shape.child(name), seen)
    for inner in filter(None, (shape.values, shape.items) if shape else ()):
        documents_in(inner, seen)
    return seen


def test_no_field_of_the_format_has_a_default_that_limits_an_agent():
    fields = [(each, *pair) for each in documents_in(shape_of(Workspace), set()) for pair in each.model_fields.items()]
    defaults = {f"{each.__name__}.{name}": field.default for each, name, field in fields}

    numbers = {name for name, value in defaults.items() if type(value) in (int, float)}
    others = {name for name, value in defaults.items() if isinstance(value, str | bool | tuple | dict) and value}

    assert numbers == {"Speed.concurrency", "Graph.least_members"}  # Of a measurement; and 0, which is no limit.
    where_to_read = {f"Columns.{name}" for name in ("input", "expected", "id", "split", "choices")}
    where_to_read |= {"Workspace.format", "NearestExamples.source", "StepTemplate.user", "Http.method"}
    all_that_there_is = {"Node.tools", "Redact.kinds"}
    assert others == where_to_read | all_that_there_is


def test_the_built_in_profile_gives_what_a_run_cannot_do_without():
    built_in = built_in_profile()

    assert [name for name in Profile.model_fields if getattr(built_in, name) is None] == []
    for group, unlimited in (
        (built_in.search, set()),
        (built_in.retrieval, {"query_words", "rank_by", "passage_characters"}),
    ):
        assert type(group).model_fields.keys() - group.written().keys() == unlimited
