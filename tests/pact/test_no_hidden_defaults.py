"""No default that limits what an agent or a search can do lives outside the built-in profile.

A number in the code that runs them is such a default until it is listed here, under the reason why it is none.
"""

import ast

import pytest

from pact.ir.profile import Profile, built_in_profile
from pact.ir.workspace import Workspace
from pact.loader.shapes import shape_of
from tests.support.commands import ROOT

RUNNING = ["pact/ir", "pact/harness", "pact/evals"]
RUNNING += [f"grid/pact_grid/{name}" for name in ("plan", "workers", "tools", "tap", "engines", "optimize", "resolve")]

NO_DEFAULTS = {
    "a unit, or an estimate that only sizes something": """
        quantities:GIB estimate:_CHARACTERS_PER_TOKEN estimate:_TOKENS_PER_MESSAGE
        examples:_TOKENS_PER_EXAMPLE tokens:BYTES_PER_TOKEN dspy_program:_TOKENS_PER_DEMO lab:_SLACK lab:_RETRIES
        line:_TEMPLATE_TOKENS strategy:usual_calls weights:_from_config cases:__init__ overlap:__init__
        overlap:_NUMBER_BITS overlap:_LABELS_READ overlap:_PIECES_OF_AN_INPUT overlap:_quoted_in transformers:_BLOCK
        calls:_USUAL_BRANCHES estimate:USUAL_ANSWER estimate:_ADDED_TOKENS estimate:_BYTES_PER_CHARACTER
        estimate:_JUDGE_PROMPT
    """,
    "a guard against input that would exhaust the machine": """
        functions:MOST_ITEMS functions:_LONGEST skill:_MAX_FRONT_MATTER expressions:MAX_LENGTH predicates:_DEEPEST
        lock:_LARGEST_FILE gguf:_LONGEST_LIST gguf:_MOST_KEYS gguf:_NUMBERS_KEPT endpoint:_MAX_RESPONSE_BYTES
        server:_MAX_REQUEST_BYTES sandbox:_MOST_PRINTED a2a:_CONVERSATIONS_KEPT json_search:MAX_SEARCHED
        sandbox:_MOST_SECONDS sandbox:_MOST_MEMORY code_keys:_LARGEST_READ
    """,
    "it sets the pace, or tells a dead peer from a slow one, and changes no answer": """
        toolbox:_CALLS_AT_ONCE journal:SAVE_AFTER worker:_LINGER digests:_REMEMBERED_FROM host:_HUNG_AFTER
        weights:_HUB_TIMEOUT weights:_HEADER_START endpoint:_CONNECT_TIMEOUT endpoint:_PROBE_TIMEOUT line:DOWN_AFTER
        line:_FIRST_BACKOFF line:_LONGEST_BACKOFF line:_LONGEST_WAIT random:_AT_ONCE
        session:_TRIALS_WITH_SERVERS session:_STARTS_AT_ONCE
        caps:_FIRST_CAP caps:_GROWTH caps:_LEAST_CAP caps:_REACHED
    """,
    "how an engine is sized where `serving`, which a profile may set, leaves that to us": """
        vllm:_GPU_CONTEXTS llama_cpp:_GPU_SLOTS transformers:_CPU_BATCH transformers:setup cells:USABLE_GPU_MEMORY
    """,
    "how much is shown or warned of": """
        check:quoted terminal:_DIFF_LINES terminal:_MOST_EXCLUSIONS line:_CAUSE_LENGTH wire:_SHOWN host:_TAIL
        edits:_QUOTE campaign:_REJECTED_KEPT rewriting:_MOST_REJECTED
        terminal:_MOST_CASES_ADVISED port:_NAME_LENGTH
    """,
    "what a check, a command or a code means": """
        check:threshold conform:conform manual:_group media:lack_in_call resources:_reads_what_there_is work:ANSWER
        work:GRADE assertions:max ecma:SPACE boundary:_DISTINCT tools:TOOL_RULES
        decoration:_MOST_LAYERS stated_result:_REACH words:_REACH words:_SHORT_WORD staleness:_FORMER_CAP
        staleness:_FORMER_QUERY_WORDS
    """,
    "a step of an optimiser's method, which the profile's `search` bounds": """
        dspy_program:_BOOTSTRAPPED_DEMOS dspy_program:_FEWEST_DEMO_SETS dspy_program:_INSTRUCTIONS
        dspy_program:_MINIBATCH dspy_program:_TRIALS_PER_VALIDATION examples:_MISSES_SOUGHT examples:search
        examples:_neighbours gepa:_MINIBATCH gepa:_PROPOSED_AT_ONCE gepa:_PATIENCE gepa:_CALLS_PER_PATIENT_ROUND
        auto:search racing:_FIRST setup:_LEAST_VALIDATION
    """,
}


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
    """Each constant, field's default, parameter's default, fallback and cap, by the name of what holds it."""
    if name is None and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        name = node.name
    elif name is None and isinstance(node, ast.Assign | ast.AnnAssign):
        name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
    found = {name} if isinstance(node, only) and any(map(is_number, defaults_at(node))) else set()
    return found.union(*(numbers_in(child, name, only) for child in ast.iter_child_nodes(node)))


def test_every_number_in_the_code_that_runs_agents_is_accounted_for():
    scopes = dict.fromkeys(RUNNING, ast.AST) | {"grid/pact_grid/cli": ast.arguments}
    found = {
        f"{path.stem}:{name}"
        for folder, only in scopes.items()
        for path in (ROOT / folder).rglob("*.py")
        for name in numbers_in(ast.parse(path.read_text("utf-8")), only=only) - {"version", "priority"}
    }
    listed = {name for names in NO_DEFAULTS.values() for name in names.split()}

    new, gone = " ".join(sorted(found - listed)), " ".join(sorted(listed - found))
    assert not new, f"move into pact/ir/profile.yaml, or list under why it limits nothing: {new}"
    assert not gone, f"no longer there: {gone}"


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
    assert numbers_in(ast.parse(code)) == {"top"}


def documents_in(shape, seen):
    if shape and shape.document and shape.document not in seen:
        seen.add(shape.document)
        for name in shape.document.model_fields:
            documents_in(shape.child(name), seen)
    for inner in filter(None, (shape.values, shape.items) if shape else ()):
        documents_in(inner, seen)
    return seen


def test_no_field_of_the_format_has_a_number_for_its_default():
    fields = [(each, *pair) for each in documents_in(shape_of(Workspace), set()) for pair in each.model_fields.items()]
    numbers = {f"{each.__name__}.{name}" for each, name, field in fields if type(field.default) in (int, float)}

    assert numbers == {"Speed.concurrency", "Graph.least_members"}  # Of a measurement; and 0, which is no limit.


def test_the_built_in_profile_gives_what_a_run_cannot_do_without():
    built_in = built_in_profile()

    assert [name for name in Profile.model_fields if getattr(built_in, name) is None] == []
    for group in (built_in.search, built_in.retrieval):
        assert group.written().keys() == type(group).model_fields.keys()
