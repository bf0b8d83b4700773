"""The split comes first, the reflector is a binding of its own, and all that is learned is in the workspace's files."""

from tests.support.campaigns import campaign, colours, label, learns_from_examples
from tests.support.commands import write
from tests.support.grids import run
from tests.support.lessons import LESSON, said, school, taught


def test_the_split_is_on_disk_before_the_first_call_and_never_changes(tmp_path, serve):
    def model(request):
        seen.add(lock.read_text() if lock.exists() else None)
        return learns_from_examples(request)

    seen, lock = set(), tmp_path / "evals/main/splits.csv"
    colours(tmp_path, serve(model).url, [{"input": f"message {n}", "expected": label(str(n))} for n in range(60)])

    result = campaign(tmp_path, optimizer="examples", budget=200, margin=0.5)

    assert (result.accepted, result.before.passed, result.after.passed) == (True, 0, 30)
    assert seen == {lock.read_text()}


def test_the_workspaces_optimizer_reflects_in_place_of_the_strongest_and_answers_no_case(tmp_path, serve):
    target, chosen, strongest = serve(taught), serve(lambda _: LESSON), serve(lambda _: LESSON)
    catalog = {"target": {"endpoint": target.url}, "chosen": {"endpoint": chosen.url}}
    catalog["strongest"] = {"endpoint": strongest.url, "benchmarks": {"MMLU": 90}}
    write(school(tmp_path, target), {"models/catalog.yaml": catalog, "models/optimizer.txt": "chosen"})

    result = campaign(tmp_path, optimizer="gepa", budget=200)

    assert (result.accepted, result.reflector, strongest.requests) == (True, "chosen", [])
    assert chosen.requests and not any("test-case" in request for request in said(chosen))


def test_a_copy_of_the_text_files_alone_has_the_gain(tmp_path, serve):
    first = colours(tmp_path / "first", serve(learns_from_examples).url)
    assert campaign(first, optimizer="examples", budget=200).accepted

    files = (path for path in first.rglob("*") if path.is_file() and ".pact" not in path.parts)
    copy = write(tmp_path / "copy", {path.relative_to(first).as_posix(): path.read_text("utf-8") for path in files})

    assert [(cell.passed, cell.reused) for cell in run(copy).cells] == [(0, 0), (30, 0)]
