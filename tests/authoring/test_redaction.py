import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pact.ir.policy import Redact
from pact.loader.yaml_nodes import read_yaml
from pact.loader.yaml_text import as_yaml
from pact_grid.authoring.redaction import Redactor
from tests.support.loading import BASE, CASES, faults, loaded

SENSITIVE = {
    "email": ["first.last+tag@mail.example.org", "zoë@exämple.org", "user%40example.org"],
    "phone": ["+1 202 555 0143", "(202) 555-0143", "202.555.0143", "+442079460958", "020 7946 0958", "01 99 00 12 34"],
    "card": ["4111 1111 1111 1111", "4111-1111-1111-1111", "378282246310005", "4111\u00a01111\u00a01111\u00a01111"],
    "iban": ["GB82 WEST 1234 5698 7654 32", "DE89370400440532013000"],
    "ssn": ["000-12-3456"],
    "ip": ["192.0.2.17", "2001:db8::8a2e:370:7334"],
    "key": ["sk-" + "a1" * 12, "AKIA" + "A" * 16, "ghp_" + "b" * 36, "eyJhbGciOi.eyJzdWIiOi.c2ln"],
}
HARMLESS = "Order 1042-7731 of 2024-01-02 10:30, or 01.02.2024 10:30, cost $1,234,567.89 (ref 4111111111111112, v1.2.3)"


@pytest.mark.parametrize(("kind", "value"), [(kind, value) for kind, values in SENSITIVE.items() for value in values])
def test_a_built_in_kind_is_replaced_whole(kind, value):
    assert Redactor(Redact())(f"It is {value} and more, or {value}.") == f"It is [{kind}-1] and more, or [{kind}-1]."


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        (HARMLESS, HARMLESS),
        ("4111 1111 1111 1111 12/29", "[card-1] 12/29"),
        ("item 22 4111111111111111", "item 22 [card-1]"),
        ("a@example.org, b@example.org, A@example.org", "[email-1], [email-2], [email-1]"),
        ("password: hunter22 call me on 2025550143", "password: [key-1] call me on [phone-1]"),
        (r'{"to": "x\na\u0040example.org", "n": 4111111111111111}', r'{"to": "x\n[email-1]", "n": "[card-1]"}'),
    ],
)
def test_the_text_around_a_value_stays(text, redacted):
    assert Redactor(Redact())(text) == redacted


def test_a_fields_name_gives_a_value_away_everywhere():
    redactor, case = Redactor(Redact()), ["I am on 2025550143", {"phone": 2025550143, "a@example.org": True, "n": 7}]

    assert redactor.thoroughly(lambda: redactor(case)) == [
        "I am on [phone-1]",
        {"phone": "[phone-1]", "[email-1]": True, "n": 7},
    ]


def test_a_policy_chooses_kinds_and_adds_patterns(tmp_path):
    policy = "redact:\n  kinds: [email]\n  patterns: {customer: 'C-\\d+', name: 'Name: (?P<value>\\w+)'}\n"
    redact = loaded(tmp_path, BASE | CASES | {"policies.yaml": policy}).workspace.policies.redact

    assert Redactor(redact)("Name: Xyz, C-12, a@example.org, 192.0.2.1") == (
        "Name: [name-1], [customer-1], [email-1], 192.0.2.1"
    )


@pytest.mark.parametrize(
    "redact", ["[emails]", "{patterns: {a: '('}}", "{patterns: {a: 'x*'}}", '{patterns: {a: "\\bx"}}']
)
def test_a_policy_that_would_not_work_is_refused(tmp_path, redact):
    (fault,) = faults(tmp_path, BASE | CASES | {"policies.yaml": f"redact: {redact}\n"})

    assert str(fault.place) == "policies.yaml:1"


@given(st.text() | st.text("01e.-: #\n\r\t'~\x85\u2028") | st.sampled_from(["1e3", "null", "no", "<<", "007"]))
def test_any_text_reads_back_from_the_yaml_that_is_written(text):
    value = [{"input": text, "map": {text: [text]}}]

    assert json.dumps(read_yaml(as_yaml(value), "file").plain()) == json.dumps(value)
