"""Every command in both of its forms, with what shows that it did its work."""

import shlex
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.service_desk import LOCAL_MODEL, write_models
from pact_grid import api

PRELUDE = """from pathlib import Path
from pact_grid import api
project, key, trust, pack = api.Project(Path()), Path("../key"), Path("../key.pub"), Path("../desk.zip")
load, store = project.load, project.store
reader = lambda policy=None: api.PackReader(api.built_in_models(), policy)
"""
"""The names that a `call` may use."""


@dataclass(frozen=True)
class Command:
    """One command in both of its forms, with what shows that it did its work.

    In `flags` and `call`, `FIRST` and `SECOND` stand for the ids of those runs, `URL` for the endpoint, and
    `DASHBOARD` for the cluster.
    """

    name: str
    flags: str
    prints: str
    """A pattern that the command line's output must hold."""
    call: str
    """Python that does the same through the API, and asserts its result."""
    calls: range = range(1)
    """How many requests the endpoint may get."""
    note: str = ""
    folder: str = "desk"
    prepare: Callable[[Path, str], object] | None = None
    """Is given the folder and the endpoint's URL beforehand, and is not timed."""
    in_background: bool = False
    """Whether the requests come after the command has ended."""
    users_cache: bool = False
    """Whether it needs the user's own cache, which has the engines. Else each way and size has an empty one."""
    exit_code: int = 0

    @property
    def title(self) -> str:
        return f"`{self.name}`{self.note and f', {self.note}'}"


def _about(calls: int) -> range:
    """So many calls, and a few probes of the models."""
    return range(calls, calls + 9)


def _reading_the_workspace(cases: int) -> Iterable[Command]:
    trials = 6 * _scored(cases)
    yield Command(
        "check",
        "",
        f"suite tickets: {cases:,} cases",
        f"w = load(); api.check_workspace(w); assert w.cases['tickets'].total == {cases}",
    )
    yield Command("build", "", r"canonical\.json", "assert store().write_canonical(load().canonical).exists()")
    found = "2 agents, 2 suites"
    yield Command("doctor", "", found, f"assert {found!r} in [each.detail for each in api.diagnose(Path())]")
    yield Command("discover", "", "^2 agents", "assert len(api.discover(Path()).agents) == 2")
    yield Command("catalog list", "", "^small ", "assert 'small' in [row.id for row in api.list_catalog(project)]")
    yield Command("catalog show", "small", "0.1 / 0.4", "assert api.describe_model(project, 'small').row.id == 'small'")
    yield Command("grid plan", "", f"{trials:,} to run", f"assert api.plan_grid(load(), store()).to_run == {trials}")
    yield Command(
        "run",
        "triage Grüße",
        "^Grüße$",
        "assert api.ask_agent(project, 'triage', 'Grüße')[0].output == 'Grüße'",
        _about(1),
    )


def _running(cases: int) -> Iterable[Command]:
    scored = _scored(cases)
    run = f"r = api.run_grid(load(), store()); assert [c.passed for c in r.cells] == [{scored * 9 // 10}] * 6"
    yield Command("grid run", "", r"(PASS +90\.0%.*){6}", run, _about(8 * scored))
    yield Command("grid run", "", f"{6 * scored:,} answers reused", run, _about(0), "all reused")
    yield Command(
        "grid resume",
        "",
        rf"PASS +90\.0%.*^{scored:,} trials",
        "assert api.resume_target(project).finished",
        _about(scored - 10),
        prepare=_start_a_run,
    )


def _start_a_run(folder: Path, url: str) -> None:
    project, budget = api.Project(folder), api.Budget(max_calls=10)
    one_cell = api.Selection(["triage"], ["base"], ["small"], fresh=True)
    api.run_grid(project.load(), project.store(), one_cell, api.Options(budget=budget))


def _reading_runs(cases: int) -> Iterable[Command]:
    scored, report = _scored(cases), "store().report('FIRST')"
    trials = 6 * scored
    yield Command("grid runs", "", "(finished.*){3}", "assert len(project.all_runs()) == 3")
    yield Command("report", "FIRST", f"^{trials:,} trials", f"assert len({report}.cells) == 6")
    yield Command(
        "report",
        "FIRST --by language",
        r"\bja\b",
        f"assert len(api.sliced(store(), {report}, 'language').cells[0].slices) == 5",
        note="by a column",
    )
    yield Command(
        "report",
        "FIRST --format html",
        "</html>",
        f"p = Path('../r.html'); api.save_report(store(), {report}, 'html', p); assert b'</html>' in p.read_bytes()",
        note="as HTML",
    )
    yield Command("trace", "FIRST", f"{trials // 10:,} failed", "assert api.trace(store(), 'FIRST').status == 'failed'")
    yield Command(
        "diff",
        "FIRST SECOND",
        "0 regressions .* in 6 cells",
        "assert len(api.diff_runs(store(), 'FIRST', 'SECOND').cells) == 6",
    )
    sql, rows = "SELECT count(run) FROM trials", 2 * trials + scored
    yield Command(
        "sql", repr(sql), f"^ *({rows}|{rows:,})$", f"assert api.query(store(), {sql!r})[0][0].as_py() == {rows}"
    )
    yield Command(
        "grid records", "FIRST", r"(pact\.run/v1.*){6}", "assert len(api.run_records(store().log('FIRST'))) == 6"
    )
    yield Command(
        "seal",
        "FIRST --key ../key -o ../run.zip",
        "1 signature; wrote",
        "assert api.seal_target(project, 'FIRST', key, Path('../run.zip'))[0].signatures",
        prepare=lambda folder, url: api.keygen(folder.parent / "key"),
    )
    yield Command(
        "verify",
        "../run.zip --trust ../key.pub",
        f"{trials:,} trials replayed",
        "v = api.verify_target(project, '../run.zip', api.read_trust(trust))\n"
        f"assert (v.adoption, v.replayed) == ('trusted', {trials})",
    )


def _deciding(cases: int) -> Iterable[Command]:
    scored = _scored(cases)
    yield Command(
        "resolve",
        "",
        "(Use base on small: PASS.*){2}",
        "assert [each.model for each in api.resolve(load(), store())[1].bindings] == ['small'] * 2",
        _about(0),
    )
    yield Command(
        "resolve",
        "--check",
        "(up to date.*){2}",
        "assert api.stale_parts(load()) == {'clerk': [], 'triage': []}",
        note="to check the lock",
    )
    yield Command(
        "export",
        "clerk --to python",
        "Cherche la commande",
        "assert 'Cherche la' in api.export_agent(load(), 'python', api.ExportChoice('clerk', store=store())).text",
        note="as a program",
    )
    yield Command(
        "export",
        "triage --to training -o ../rows.jsonl",
        f"wrote {cases // 5:,} rows",
        "e = api.export_training(load(), store(), Path('../rows.jsonl'), api.Selection(['triage']))\n"
        f"assert e.rows == {cases // 5}",
        note="as training rows",
    )
    yield Command(
        "optimize",
        f"--agent triage --model small --optimizer examples --budget {3 * cases}",
        r"no candidate beat the baseline.*^base +90\.0%",
        f"r = api.OptimizeRequest(agent='triage', models=('small',), optimizer='examples', budget={3 * cases})\n"
        "assert api.optimize(load(), store(), r).finished",
        range(cases // 5, 3 * cases + 1),
    )
    yield Command(
        "conform",
        "--agent triage --adapter reference --level L2 --model small",
        rf"of {2 * scored}\b",
        "assert api.conform(load(), store(), api.ConformScope(['reference'], 'L2', 'small', ['triage'])).passed",
        _about(2 * scored),
    )


def _sharing(cases: int) -> Iterable[Command]:
    suite, index = f"suite tickets: {cases:,} cases", "Path('../index.yaml')"
    same = "w = load(); assert api.{}(w, Path({!r})).digest == w.digest"
    yield Command("explode", "--dest ../tree", "files, sha256", same.format("explode", "../tree"))
    yield Command("collapse", "-o ../one/desk.yaml", "files, sha256", same.format("collapse", "../one/desk.yaml"))
    yield Command("pack export", "-o ../desk.zip", suite, "assert api.save_pack(Path(), pack, api.PackOrder()).review")
    yield Command("pack inspect", "../desk.zip", suite, "assert type(api.inspect_pack(pack, reader()).review) is list")
    yield Command(
        "pack sign",
        "../desk.zip --key ../key",
        "with 1 signature",
        "assert api.sign_pack(pack, api.read_signer(key), reader()).signers",
    )
    yield Command(
        "pack verify",
        "../desk.zip --trust ../key.pub",
        "; trusted",
        "assert api.check_pack(pack, reader(api.read_trust(trust))).trusted",
    )
    yield Command(
        "pack import",
        "../desk.zip --dest ../imported",
        r"^wrote \d+ files",
        "assert api.take_pack(pack, Path('../imported'), reader())[1].written",
    )
    yield Command(
        "pack index create",
        "../desk.zip -o ../index.yaml",
        r"desk\.zip",
        f"assert api.save_index([pack], {index}, reader()).packs",
    )
    yield Command(
        "pack index verify",
        "../index.yaml",
        "^ok: desk",
        f"(checked,) = api.check_index({index}, reader()).values(); assert checked.signers",
    )
    yield Command(
        "pack index install",
        "../index.yaml --dest ../installed",
        r"^wrote \d+ files",
        f"assert api.install_pack({index}, reader(), dest=Path('../installed'))[1].written",
    )


def _editing_the_workspace(cases: int) -> Iterable[Command]:
    scored = _scored(cases)
    yield Command(
        "catalog record",
        "FIRST",
        "small: orders 90, tickets 90",
        "assert len(api.record_figures(load(), store(), 'FIRST').figures) == 2",
    )
    yield Command(
        "promote",
        "FIRST",
        f"({scored // 10:,} cases added.*){{2}}",
        f"assert [s.added for s in api.promote_trials(load(), store(), 'FIRST').suites] == [{scored // 10}] * 2",
    )
    yield Command(
        "record", "FIRST", f"look_up: {scored:,} results", "assert api.record(load(), store(), 'FIRST').tools"
    )
    yield Command(
        "check",
        "",
        f"suite tickets-regressions: {scored // 10:,} cases",
        "w = load(); api.check_workspace(w); assert len(w.cases) == 4",
        note="with the promoted cases and recordings",
    )
    yield Command(
        "grid run",
        "--agent clerk --model small --suite orders",
        r"PASS +90\.0%",
        "r = api.run_grid(load(), store(), api.Selection(['clerk'], models=['small'], suites=['orders']))\n"
        f"assert r.cells[0].passed == {scored * 9 // 10}",
        _about(2 * scored),
        "one cell with recorded tool results",
    )
    yield Command("grid prune", "--keep 0", "^Deleted [1-9]", "assert api.prune(project, 0).deleted")
    yield Command(
        "label",
        "--from large",
        f"{cases:,} rows labelled",
        "done = api.label(load(gradable=False), store(), api.Selection(models=['large']))\n"
        f"assert done.suites[0].labelled == {cases}",
        _about(cases),
        folder="unlabelled",
    )


def _moving_in(cases: int) -> Iterable[Command]:
    program = [sys.executable, "program.py"]
    every_answer = rf" {cases - 1}$"
    yield Command(
        "import",
        "promptfooconfig.yaml --dest from-promptfoo",
        f"{3 * cases + 2:,} mapped",
        f"assert len(api.import_source('promptfooconfig.yaml', Path('from-promptfoo')).mapped) == {3 * cases + 2}",
        folder=".",
    )
    yield Command(
        "capture",
        f"--dest app --upstream URL -- {shlex.join(program)}",
        every_answer,
        f"assert api.capture(Path('app'), {program}, upstream='URL').requests == {cases}",
        _about(cases),
        folder=".",
    )
    yield Command(
        "resolve",
        "app --model small",
        "Use step: base on small: PASS",
        "p = api.Project(Path('app'))\n"
        "assert api.resolve(p.load(), p.store(), selection=api.Selection(models=['small']))[1]",
        range(cases // 3, 2 * cases),
        "of the captured app",
        folder=".",
        prepare=lambda folder, url: write_models(folder / "app", url),
    )
    yield Command(
        "exec",
        f"-C app --upstream URL -- {shlex.join(program)}",
        every_answer,
        f"assert api.exec_program(api.Project(Path('app')), {program}, upstream='URL') == 0",
        _about(cases),
        folder=".",
    )


def _setting_up(cases: int) -> Iterable[Command]:
    """Their work has no size, so the two sizes show how far the figures vary."""
    yield Command(
        "init",
        "new",
        r"^workspace\.yaml",
        f"assert 'workspace.yaml' in api.init(Path('new'), {LOCAL_MODEL!r})",
        folder=".",
    )
    yield Command("loops", "", "^react +loop", "assert 'react' in [each.name for each in api.built_in_loops()]")
    yield Command(
        "keygen", "-o new-key", "^ed25519", "assert api.keygen(Path('new-key')).startswith('ed25519')", folder="."
    )


def _using_an_engine(cases: int) -> Iterable[Command]:
    """Only `measure` has a size: one case in a hundred."""
    is_there, some = r"^llama\.cpp +ok", cases // 100
    local = partial(Command, folder="local", users_cache=True)
    yield local(
        "engine list", "", is_there, "assert {e.name: e.status for e in api.list_engines()}['llama.cpp'] == 'ok'"
    )
    yield local(
        "engine install",
        "llama.cpp",
        is_there,
        "assert api.install_engine('llama.cpp').status == 'ok'",
        note="already installed",
    )
    yield local(
        "measure",
        f"--engine llama.cpp --cases {some} --json",
        rf'"peak_bytes": \d.*"cases": {some},',
        f"(m,) = api.measure(load(), store(), api.Selection(engine='llama.cpp'), api.MeasureConditions(cases={some}))\n"
        f"assert m.peak_bytes and m.cases == {some}",
        note=f"one case in a hundred, with {LOCAL_MODEL}'s own time",
    )


def _on_a_cluster(cases: int) -> Iterable[Command]:
    """The cluster's own time is left out. One answer never comes, so the run goes on until it is cancelled."""
    there, remote = partial(Command, folder="stalled", calls=_about(0)), "project.remote_run()"
    yield there(
        "grid submit",
        "--address DASHBOARD --fresh --workers 1",
        ": running$",
        "r = api.submit_grid(load(), project.submissions(), 'DASHBOARD', ['--fresh', '--workers=1'])\n"
        "assert r.status().state == 'running'",
        calls=_about(cases + 1),
        in_background=True,
    )
    yield there("grid status", "", ": running$", f"assert {remote}.status().state == 'running'")
    trials = f"{cases + 1:,} trials"
    yield there("grid logs", "", trials, f"assert any({trials!r} in line for line in {remote}.lines())")
    yield there("grid cancel", "", ": cancelled$", f"assert {remote}.cancel().state == 'cancelled'")
    yield there(
        "grid fetch",
        "--json",
        f'"passed": {cases},',
        f"assert {remote}.fetch(store()).cells[0].passed == {cases}",
        exit_code=3,
    )


def _scored(cases: int) -> int:
    return cases * 3 // 5


PARTS = {
    "workspace": (
        _reading_the_workspace,
        _running,
        _reading_runs,
        _deciding,
        _sharing,
        _editing_the_workspace,
        _moving_in,
    ),
    "setup": (_setting_up,),
    "engine": (_using_an_engine,),
    # Last, since this process keeps the cluster's environment.
    "cluster": (_on_a_cluster,),
}
"""No part needs another to have run."""


def commands(part: str, cases: int) -> list[Command]:
    """In the order that they must run in, for suites of so many cases."""
    return [command for group in PARTS[part] for command in group(cases)]
