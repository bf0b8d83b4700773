import asyncio
import json

import pytest

from pact.evals.cases import Case
from pact.evals.check import Check, Mark, build_check
from pact.evals.grading import grade
from pact.evals.json_fields import ExpectedFields
from pact.evals.mark_layout import planned_marks
from pact.harness.events import Answer
from pact.ir.suite import CheckUse
from tests.support.loading import BASE, cases_of, faults, loaded

ORDER = {"total": 12, "to": {"city": "Oslo", "zip": None}, "items": [{"sku": "A", "tags": [1, 2]}, {"sku": "B"}]}
ORDERS = [{"input": "one", "expected": ORDER}, {"input": "two", "expected": {"total": 3, "note": "late"}}]


def wrong_fields(said, expected=ORDER, **parameters):
    paths = ExpectedFields(json.dumps(each) for each in (expected, {"note": "late"})).paths()
    check = build_check(CheckUse.model_validate({"metric": "json_fields", "fields": paths} | parameters))
    answer = Answer(said if isinstance(said, str) else json.dumps(said))
    (result,) = asyncio.run(grade([check], Case("", "", "", json.dumps(expected)), answer))
    wrong = [path for path, bit in zip(check.fields, result.fields, strict=True) if bit == "0"]
    assert (result.passed, result.score) == (not wrong, pytest.approx(1 - len(wrong) / len(check.fields)))
    return wrong, result.reason


@pytest.mark.parametrize(
    ("change", "wrong"),
    [
        ({}, []),
        ({"to": {"city": " OSLO"}, "note": None, "total": 12.0}, []),
        ({"confidence": 0.9}, []),
        ({"note": "invented"}, ["note"]),
        ({"total": None}, ["total"]),
        ({"total": "12"}, ["total"]),
        ({"to": None}, ["to.city"]),
        ({"to": "Oslo"}, ["to.city", "to.zip"]),
        ({"to": {"city": "Oslo", "zip": 0}}, ["to.zip"]),
        ({"items": ORDER["items"][::-1]}, ["items"]),
        ({"items": [ORDER["items"][0], {"sku": "B", "tags": None}]}, []),
    ],
)
def test_each_field_has_its_own_mark(change, wrong):
    assert wrong_fields(ORDER | change)[0] == wrong


@pytest.mark.parametrize("said", ["no idea", "", "null", "[]", '"text"'])
def test_an_answer_that_is_no_object_has_not_even_the_null_fields_right(said):
    assert wrong_fields(said)[0] == ["items", "note", "to.city", "to.zip", "total"]


def test_an_unordered_list_needs_each_entry_as_often_as_it_is_expected():
    first, second = ORDER["items"]
    assert wrong_fields(ORDER | {"items": [second, first]}, unordered=["items"])[0] == []
    twice = wrong_fields(ORDER | {"items": [second, second]}, unordered=["items"])
    assert twice[0] == ["items"] and '`items` lacks "{"sku": "A"' in twice[1]
    inner = ORDER | {"items": [second, first | {"tags": [2, 1]}]}
    assert wrong_fields(inner, unordered=["items"])[0] == ["items"]
    assert wrong_fields(inner, unordered=["items", "items.tags"])[0] == []


def test_a_list_and_an_object_with_numbers_for_keys_do_not_stand_for_each_other():
    assert wrong_fields({"seats": ["Ann"]}, {"seats": {"0": "Ann"}})[0] == ["seats.0"]
    assert wrong_fields({"seats": {"0": "Ann"}}, {"seats": ["Ann"]}, fields=["seats.0"])[0] == ["seats.0"]


def test_a_choice_of_values_is_refused_since_no_answer_would_meet_it():
    check = build_check(CheckUse.model_validate({"metric": "json_fields"}))
    objection = check.objection(Case("", "", "", json.dumps({"unit": {"$any_of": ["cm", "m"]}})))
    assert "`$any_of` is read in a tool's arguments" in objection.cause


def test_any_key_can_be_a_field():
    odd = {"a.b": 1, "a": {"b": 2}, "$": 3, "": {"": 4}, "c\\": {"d": 5}, "big": 2**70}
    for key, value in odd.items():
        changed = dict.fromkeys(value, 0) if isinstance(value, dict) else value + 1
        assert len(wrong_fields(odd | {key: changed}, odd)[0]) == 1, key


def test_an_object_whose_keys_are_data_is_one_field():
    expected = (json.dumps({"ages": {f"name {n}": n}, "count": 1}) for n in range(300))
    assert ExpectedFields(expected).paths() == ("ages", "count")


def suite(*checks, cases=ORDERS):
    return BASE | {"evals/main/suite.yaml": {"checks": list(checks), "cases": cases}}


def test_marks_are_named_by_id_then_by_path_then_by_metric(tmp_path):
    checks = [{"metric": "json_fields", "min_score": {"total": "99%"}}, {"metric": "json_field", "path": "total"}]
    checks += ["json_schema", "json_schema", {"metric": "not_contains", "value": "x", "id": "clean", "min_score": 0.9}]
    marks = planned_marks(loaded(tmp_path, suite(*checks)).checks("main"))
    assert {mark.id: mark.min_score for mark in marks} == {
        **dict.fromkeys(["json_fields", "total 2", "json_schema", "json_schema 2"]),
        **dict.fromkeys(["items", "note", "to.city", "to.zip"]),
        "clean": 0.9,
        "total": 0.99,
    }


@pytest.mark.parametrize(
    ("check", "cause", "fix"),
    [
        ({"min_score": {"totl": 0.9}}, "`totl`, which is no marked field", "total"),
        ({"unordered": ["total"]}, "has a list at `total`", "items"),
        ({"fields": ["to.cty"]}, "has `to.cty`", "to.city"),
        ({"fields": ["items.sku"]}, "has `items.sku`", "items"),
        ({"min_score": 90}, "min_score", ""),
        ({"min_score": {"total": 90}}, "total", ""),
        ({"id": "first"}, "the id `first` is used above", "rename"),
        ({"metric": "json_schema", "min_score": {"total": 0.9}}, "marks no fields", "one share"),
    ],
)
def test_a_name_that_fits_nothing_is_refused(tmp_path, check, cause, fix):
    (fault,) = faults(tmp_path, suite({"metric": "json_schema", "id": "first"}, {"metric": "json_fields"} | check))
    assert fault.place.file == "evals/main/suite.yaml" and cause in fault.cause and fix in fault.fix


def test_a_case_that_expects_no_json_is_refused(tmp_path):
    (fault,) = faults(tmp_path, suite("json_fields", cases=[*ORDERS, {"input": "three", "expected": "12"}]))
    assert fault.rule == "ungradable-case"


def test_a_plug_in_keeps_its_own_min_score_and_id():
    class Stars(Check):
        min_score: int = 3
        id: int = 0

        def mark(self, case, answer):
            return Mark(float(len(answer.text) >= self.min_score))

    check = Stars(metric="stars", min_score=4, id=7)
    assert check.data() == {"metric": "stars", "min_score": 4, "id": 7}
    assert [(mark.id, mark.min_score) for mark in planned_marks([check])] == [("stars", None)]


def test_other_columns_are_kept_short_and_move_no_digest(tmp_path):
    row = {"input": "hello", "expected": "hi"}
    others = {"lang": "en", "tags": ["a", 2], "meta": {"hard": True, "deep": {"x": 1}}, "essay": "x" * 201, "none": ""}
    plain = loaded(tmp_path / "plain", suite("equals", cases=[row]))
    wide = loaded(tmp_path / "wide", suite("equals", cases=[row | others]))
    assert cases_of(wide)[0].columns == {"lang": "en", "tags": "a, 2", "meta.hard": "true"}
    assert wide.digest == plain.digest
