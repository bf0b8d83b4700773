"""Follows a guide as its reader would: in one shell, from top to bottom."""

import csv
import os
import re
import shlex
import subprocess

from tests.support.commands import ROOT, shell_path, write
from tests.support.model_server import question

GUIDES = ROOT / "docs/guides"
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
EXIT = re.compile(r"(?m)^(.*\S) +# exits with (\d)$")


def script_of(page):
    """Its `sh` blocks as they are, and each block of another language saved as the file that its first line names.

    A block with no language is output. A command that ends in `# exits with N` must do so, and any other must succeed.
    """
    parts = []
    for language, block in BLOCK.findall(page):
        if language == "sh":
            # `set -e` passes over a failure before `&&`.
            parts.append(EXIT.sub(r'code=0; \1 || code=$?; [ "$code" = \2 ]', block.replace(" && ", "\n")))
        elif language:
            name, content = re.fullmatch(r"(?s)# (\S+)\n(.*)", block).groups()
            parts.append(f'mkdir -p "$(dirname {name})"; printf %s {shlex.quote(content)} > {name}\n')
    return "".join(parts)


def page_of(name):
    return (GUIDES / f"{name}.md").read_text("utf-8")


def not_printed(name, printed):
    """The pieces of the guide's first output that are not in `printed`, whatever the spacing. `…` is any text."""
    shown = next(block for language, block in BLOCK.findall(page_of(name)) if not language)
    return [piece for piece in re.split("[…\n]", shown) if " ".join(piece.split()) not in " ".join(printed.split())]


def follow(name, home, env, replacing=None):
    """Runs the guide in `home`, with each text in `replacing` replaced, and gives all that it printed."""
    script = script_of(page_of(name))
    for written, instead in (replacing or {}).items():
        assert written in script, f"the guide no longer has `{written}`"
        script = script.replace(written, instead)
    prologue = """trap 'echo "failed: $BASH_COMMAND"' ERR; trap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n"""
    done = subprocess.run(
        ["bash", "-ec", prologue + script],
        cwd=home,
        env=os.environ | {"HOME": str(home), "PATH": shell_path()} | env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(done.stdout)
    assert done.returncode == 0 and "Traceback" not in done.stdout
    return done.stdout


def hosting(folder, entries):
    """The variable that puts these catalogue entries in place of the built-in ones, and edits no workspace."""
    return {"PACT_HOST": str(write(folder, {"host.yaml": {"models": entries}}) / "host.yaml")}


def labels_in(folder):
    rows = csv.DictReader((ROOT / folder / "evals/queues/cases.csv").read_text("utf-8").splitlines())
    return {row["input"]: row["expected"] for row in rows}


STARTER, HELPDESK = labels_in("grid/pact_grid/authoring/starter"), labels_in("examples/helpdesk")


def classifier(request):
    """It knows the starter's and the helpdesk's labels. `135m` never gives them, and `1.7b` always does.

    The others need examples.
    """
    has_examples = any(message["role"] == "assistant" for message in request["messages"])
    is_able = "1.7b" in request["model"] or (has_examples and "135m" not in request["model"])
    return (STARTER | HELPDESK).get(question(request), "printer") if is_able else "laptop"
