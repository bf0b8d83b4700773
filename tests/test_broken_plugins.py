"""The usual mistakes in a plug-in, each reported with its place, cause and fix."""

import sys

import pytest

from pact import plugins
from tests.support.campaigns import colours
from tests.support.commands import workspace, write

CODE = """\
from pact.evals.check import Check, Mark
from pact_grid.engines.engine import Engine, Install, Setup
from pact_grid.optimize.optimizer import Optimizer

class Raises(Check):
    def mark(self, case, answer): return case.fields["tone"]
class GivesBool(Check):
    def mark(self, case, answer): return True
class Plain:
    def search(self, task, start): pass
class NoMark(Check): pass
class OddColumn(Raises):
    def columns(self): return {"tone": "str"}
class GivesPercent(Check):
    def mark(self, case, answer): return Mark(85)
class ObjectsInText(Raises):
    def objection(self, case): return "no tone"

class NoCommand(Engine):
    def find(self): return Install("/bin/sh", "1", ("cpu",))
    def setup(self, demand): return Setup({}, 1, dict.fromkeys(["temperature", "max_tokens", "seed"], "native"))
class GivesList(NoCommand):
    def command(self, install, launch, folder, port): return ["serve"]
class FindsPath(GivesList):
    def find(self): return "/bin/sh"
class FindRaises(GivesList):
    def find(self): raise OSError("no driver")
class SetsUpDict(GivesList):
    def setup(self, demand): return {}

class NoSearch(Optimizer): pass
class Proposes(Optimizer):
    def search(self, task, start): return start.but(instructions="Be brief.")
class RollsOutText(Optimizer):
    def search(self, task, start): task.roll_out([("Be brief.", task.validation)])
class RollsOutOne(Optimizer):
    def search(self, task, start): task.roll_out((start, task.validation))
class MakesCases(Optimizer):
    def search(self, task, start): task.roll_out([(start, ["Hello"])])
class MisnamesLoop(Optimizer):
    def search(self, task, start): task.roll_out([(start.but(loop="reflection"), task.validation)])
class MisnamesMember(Optimizer):
    def search(self, task, start): task.roll_out([(start.for_member("clerk", max_steps=2), task.validation)])
"""


@pytest.fixture
def install(tmp_path_factory, monkeypatch):
    """Installs `mine = TARGET` under a group, for this process."""

    def forget():
        sys.modules.pop("mistakes", None)
        for cached in vars(plugins).values():
            if hasattr(cached, "cache_clear"):
                cached.cache_clear()

    def add(group, target):
        package = {
            "mistakes.py": CODE,
            "mistakes-1.dist-info/METADATA": "Name: mistakes\nVersion: 1\n",
            "mistakes-1.dist-info/entry_points.txt": f"[pact.{group}]\nmine = {target}\n",
        }
        monkeypatch.syspath_prepend(write(tmp_path_factory.mktemp("site"), package))
        forget()

    yield add
    forget()


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("misteaks:Raises", "No module named 'misteaks'"),
        ("mistakes:Absent", "has no attribute 'Absent'"),
        ("mistakes", "fix: write `mistakes:CLASS`"),
        ("mistakes:Plain", "fix: subclass `pact.evals.check.Check`"),
        ("mistakes:NoMark", "fix: define `mark(self, case, answer)`"),
        ("mistakes:OddColumn", "`columns` returned {'tone': 'str'}"),
        ("mistakes:ObjectsInText", "fix: return `Objection(…)`"),
    ],
)
def test_a_broken_check_is_refused_before_a_run(tmp_path, command, install, target, said):
    install("checks", target)
    workspace(tmp_path, "http://127.0.0.1:1/v1", suite={"checks": ["mine"]})

    done = command("check")

    assert done.code == 2 and f"[pact.checks] mine = {target}: " in done.err and said in done.err


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("Raises", "at mistakes.py:6: KeyError('tone')"),
        ("GivesBool", "return `Mark(score, reason)`"),
        ("GivesPercent", "its score is 85; give one from 0 to 1"),
    ],
)
def test_a_check_that_fails_on_an_answer_says_where_or_why(tmp_path, command, install, serve, name, said):
    install("checks", f"mistakes:{name}")
    workspace(tmp_path, serve().url, 1, suite={"checks": ["mine"]})

    done = command("grid", "run", "--ray", "off")

    assert done.code == 3 and said in done.out


@pytest.mark.parametrize(
    ("name", "code", "fix"),
    [
        ("NoCommand", 2, "define `command(self, install, launch, folder, port)`"),
        ("FindsPath", 2, "return `Install(…)`"),
        ("FindRaises", 2, "`find` raised OSError: no driver at mistakes.py:"),
        ("SetsUpDict", 2, "return `Setup(…)`"),
        ("GivesList", 3, "return `Command(…)`"),
    ],
)
def test_a_broken_engine_is_named(tmp_path, command, install, weights, name, code, fix):
    install("engines", f"mistakes:{name}")
    workspace(tmp_path, {"m": weights()}, 1)

    done = command("grid", "run", "--engine", "mine", "--ray", "off")

    assert done.code == code and f"[pact.engines] mine = mistakes:{name}: " in done.err and fix in done.err


@pytest.mark.parametrize("name", ["Absent", "NoCommand", "FindRaises", "SetsUpDict"])
def test_a_broken_engine_stops_no_plan_that_does_not_use_it(tmp_path, command, install, weights, name):
    install("engines", f"mistakes:{name}")
    workspace(tmp_path, {"m": weights()}, 1)

    assert command("grid", "plan", "--ray", "off").code == 0


@pytest.mark.parametrize(
    ("name", "fix"),
    [
        ("NoSearch", "define `search(self, task, start)`"),
        ("Plain", "subclass `pact_grid.optimize.optimizer.Optimizer`"),
        ("Proposes", "call `task.roll_out("),
        ("RollsOutText", "a `str` for an `Edit`"),
        ("RollsOutOne", "no list of pairs"),
        ("MakesCases", "take cases from `task.train`"),
        ("MisnamesLoop", "did you mean `reflexion`?"),
        ("MisnamesMember", "the unknown member `clerk`"),
    ],
)
def test_a_broken_optimiser_is_not_taken_for_one_that_found_nothing(tmp_path, command, install, serve, name, fix):
    install("optimizers", f"mistakes:{name}")
    colours(tmp_path, serve().url)

    done = command("optimize", "--optimizer", "mine", "--ray", "off")

    assert done.code == 2 and f"[pact.optimizers] mine = mistakes:{name}: " in done.err and fix in done.err


def test_doctor_shows_an_optimiser_that_does_not_load(command, install):
    install("optimizers", "misteaks:Search")

    (found,) = (each for each in command("doctor", "--json").json["findings"] if each["name"] == "mine")

    assert found["status"] == "broken" and "misteaks" in found["detail"]
