"""The 5% holds across commands: a candidate keeps the level that it was first given on a sample of cases."""

import json
import shutil

import pytest

from pact_grid import api
from pact_grid.workspaces import open_workspace
from tests.support.commands import echo_cases, write
from tests.support.grids import run, store_of

LUCKY = {"a": 70, "b": 70, "c": 70, "d": 70, "lucky": 89}
"""89 of 100 against a bar of 80% has a p-value of 1.3%: a proof for one candidate, and none for one of five."""


def alone(root, model="lucky"):
    (cell,) = api.run_grid(open_workspace(root), store_of(root), api.Selection(models=[model])).cells
    return cell


def resolved(root, *models, **request):
    asked = api.ResolveRequest(**request), api.Selection(models=models)
    resolution, lock = api.resolve(open_workspace(root), store_of(root), *asked)
    return resolution.agents[0], lock


def with_cases(root, cases):
    write(root, {"evals/main/cases.csv": cases})


def test_the_lucky_one_is_proven_where_it_is_the_only_one_ever_tried(tmp_path, market):
    market(LUCKY)

    assert alone(tmp_path).proven and resolved(tmp_path, "lucky")[1]


@pytest.mark.parametrize("first", [run, resolved], ids=["grid run", "resolve"])
def test_fewer_candidates_or_another_order_make_no_proof_of_the_same_answers(tmp_path, market, command, first):
    market(LUCKY)
    first(tmp_path)

    cell, narrowed = alone(tmp_path), command("resolve", "--variant", "base", "--model", "lucky")

    assert (cell.verdict, cell.reused, cell.proven, cell.candidates) == ("PASS", 100, False, 5)
    assert "5 on these cases so far" in cell.doubts["selection"] and cell.cases_to_prove
    assert narrowed.code == 1 and "more cases would settle it" in narrowed.out
    assert "5 candidates share the 5% on these cases" in narrowed.out
    assert resolved(tmp_path, "lucky", "a", prefer="score")[1] is None


def test_nor_does_trying_them_one_per_command(tmp_path, market):
    market(LUCKY)

    cells = [alone(tmp_path, model) for model in LUCKY]

    assert sum(cell.level for cell in cells) < 0.05 and not cells[-1].proven


def test_an_edited_prompt_is_one_more_candidate(tmp_path, market):
    market({"lucky": 89}, agent={"instructions": "First draft."})
    first = alone(tmp_path)
    market({"lucky": 89}, agent={"instructions": "Second draft."})

    assert (first.proven, (second := alone(tmp_path)).proven, second.candidates) == (True, False, 2)


def test_a_recommended_model_is_held_to_the_same_level_once_it_is_named(tmp_path, market):
    market(LUCKY)

    recommended = resolved(tmp_path, "a")[0].others[-1]
    named, lock = resolved(tmp_path, "lucky")

    assert (recommended.model, named.best.level, lock) == ("lucky", recommended.level, None)


def test_a_lock_stays_as_it_is_through_a_rerun_and_new_candidates(tmp_path, market):
    market({"lucky": 89})
    (first,) = resolved(tmp_path)[1].bindings
    market({"lucky": 89} | dict.fromkeys("abcdef", 70))
    run(tmp_path)

    (again,) = resolved(tmp_path)[1].bindings

    assert again.model_copy(update={"run": first.run}) == first


def test_a_good_candidate_that_comes_late_is_proven(tmp_path, market):
    market(LUCKY)
    run(tmp_path)
    market(LUCKY | {"good": 95})

    assert resolved(tmp_path)[1].bindings[0].model == "good"


def test_the_cases_that_are_advised_settle_it(tmp_path, market):
    market(dict.fromkeys("abcd", 70) | {"lucky": 100}, cases=18)
    cell = run(tmp_path).cells[-1]
    with_cases(tmp_path, echo_cases(18 + cell.cases_to_prove - 1))
    one_short = alone(tmp_path)
    with_cases(tmp_path, echo_cases(18 + cell.cases_to_prove))

    assert (cell.proven, one_short.proven, alone(tmp_path).proven) == (False, False, True)


def test_only_cases_that_are_all_new_start_afresh(tmp_path, market):
    market(LUCKY)
    level = run(tmp_path).cells[-1].level
    with_cases(tmp_path, echo_cases(101)[1:])
    edited = alone(tmp_path)
    with_cases(tmp_path, echo_cases(300)[200:])

    assert (edited.level, edited.proven) == (level, False)
    assert ((new := alone(tmp_path)).candidates, new.proven) == (1, True)


def test_a_test_that_is_split_off_takes_a_new_level_and_added_examples_do_not(tmp_path, market):
    market({"lucky": 89})
    level = alone(tmp_path).level
    with_cases(tmp_path, [case | {"split": "train" if n >= 100 else "test"} for n, case in enumerate(echo_cases(120))])
    with_examples = alone(tmp_path).level
    with_cases(tmp_path, [case | {"split": "train" if n % 2 else "test"} for n, case in enumerate(echo_cases(100))])

    split, again = alone(tmp_path).level, alone(tmp_path).level

    assert with_examples == level and split == again < 0.05 - level


def test_a_prune_forgets_no_candidate(tmp_path, market, command):
    market(LUCKY)
    run(tmp_path)

    assert command("grid", "prune", "--keep", 0).code == 0 and not store_of(tmp_path).runs()
    assert not alone(tmp_path).proven


def test_the_candidates_of_a_run_that_was_made_elsewhere_count(tmp_path, market):
    market(LUCKY)
    made = api.run_grid(open_workspace(tmp_path), elsewhere := api.Store(tmp_path / ".elsewhere"))
    (log := store_of(tmp_path).log(made.run)).parent.mkdir(parents=True)
    shutil.copy(elsewhere.log(made.run), log)

    assert ((cell := alone(tmp_path)).reused, cell.proven, cell.candidates) == (100, False, 5)


def test_damaged_levels_are_refused_and_then_rebuilt_from_the_runs(tmp_path, market, command):
    market(LUCKY)
    resolved(tmp_path)
    level = alone(tmp_path).level
    (file := tmp_path / ".pact/levels.json").write_text(json.dumps({"agents": 1}))

    refused = command("resolve")
    file.unlink()

    assert refused.code == 2 and "damaged-levels" in refused.err
    assert alone(tmp_path).level == pytest.approx(level)


def with_agent_as(root, name, is_kept=False, instructions=None):
    (folder,) = (root / "agents").iterdir()
    (shutil.copytree if is_kept else shutil.move)(folder, root / "agents" / name)
    if instructions:
        path = root / "agents" / name / "agent.yaml"
        path.write_text(path.read_text().replace("Repeat it.", instructions))
    selection = api.Selection(agents=[name], models=["lucky"])
    return api.run_grid(open_workspace(root), store_of(root), selection).cells[0]


@pytest.mark.parametrize("is_kept", [False, True], ids=["renamed", "copied"])
def test_an_agent_under_another_name_keeps_its_levels(tmp_path, market, is_kept):
    market(LUCKY)
    level = run(tmp_path).cells[-1].level

    cell = with_agent_as(tmp_path, "other", is_kept)

    assert (cell.level, cell.candidates, cell.proven) == (level, 5, False)


def test_a_prompt_that_is_edited_as_its_agent_is_renamed_is_one_more_candidate(tmp_path, market):
    market(LUCKY)
    run(tmp_path)

    cell = with_agent_as(tmp_path, "other", instructions="Second draft.")

    assert (cell.candidates, cell.proven, with_agent_as(tmp_path, "third").level) == (6, False, cell.level)


def test_another_agent_on_the_same_cases_has_levels_of_its_own(tmp_path, market):
    market(LUCKY)
    run(tmp_path)

    cell = with_agent_as(tmp_path, "other", is_kept=True, instructions="Another job.")

    assert (cell.candidates, cell.proven) == (1, True)
