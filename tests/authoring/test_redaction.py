import json
import re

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
        ("my SSN is 123 45 6789, not order 219099998", "my SSN is [ssn-1], not order 219099998"),
        ("my ssn is 219099999", "my ssn is [ssn-1]"),
        ("item 22 4111111111111111", "item 22 [card-1]"),
        ("a@example.org, b@example.org, A@example.org", "[email-1], [email-2], [email-1]"),
        ("password: hunter22 call me on 2025550143", "password: [key-1] call me on [phone-1]"),
        (r'{"to": "x\na\u0040example.org", "n": 4111111111111111}', r'{"to": "x\n[email-1]", "n": "[card-1]"}'),
    ],
)
def test_the_text_around_a_value_stays(text, redacted):
    assert Redactor(Redact())(text) == redacted


SECRETS = """
My password is «Tulip-88-x» and the page refuses it.
my password is «sunshine».
The password for order 7350 is «hunter2», I think.
Password: «s3cret!»
I tried the password «hunter2» twice.
My pass word was "«blue river stone»" until Monday.
My passphrase is «maple orbit candle harbour».
I am sure of my password. It's «Tr0ub4dor&3»
Please change my password from «old-pw-1» to «New!pw2».
Set my password to «marigold».
My old password was «Alpha1111» and the new one is «Beta2222».
login bob / «Tr0ub4dor&3»
«hunter2» is my new password.
I used «hunter2» for the password.
mysql -u root -p«S3cret» shop
I log in with kim / «Qw3rty!» every day.
Mein Passwort ist «geheim123».
我的密码是«abc12345»。
My PIN is «0412».
My card's PIN number is «12 34».
pin «9034», card blocked
The PIN I chose was «9 0 3 4».
The CVV is «123».
Your one-time code is «482 913».
«482913» is your Shop verification code.
I typed the code «482913» but nothing happened.
OTP: «7K2Q9X»
My API key is «9f8e7d6c5b4a39281706f5e4d3c2b1a0».
Use the token «t0k3n-abc-999» for this.
Here: «shop_live_9aB8cD7eF6gH5iJ4kL3m» fails.
Here: «Zx81Qm72Wn63Eb54Rv45Tc36Yx27Uz18Ia09» fails.
curl -H 'Authorization: Bearer «abc.123»' -u kim:«pa55» localhost
Cookie: «session=a81f; theme=dark»
postgres://app:«p@ss»@db/shop
https://shop.example/a?order=7&access_token=«abc123»&page=2
DB_PASS=«letmein» SHOP_API_KEY = '«a b c»' user=kim
Server=db;Pwd=«x9!k»;Database=shop
<password>«letmein»</password>
It said {'pin': «4821», 'order': 7350, 'new_password': '«a,b;c»'}
«-----BEGIN PGP PRIVATE KEY BLOCK-----\\nlQOYBF\\n-----END PGP PRIVATE KEY BLOCK-----» is it
""".strip().splitlines()
ORDINARY = """
My password is not working.
I opened ticket T-1234 for my password.
My password is wrong, and my PIN is blocked.
The password is too short, and it is case-sensitive.
My password expired on 2024-01-02, and I reset my password 3 times.
Password reset for order A1234 failed with error code 500123.
Forgot password: please help
The PIN for card 1234 is locked. A PIN is 4 digits.
My password is the same as before.
My token is invalid, max_tokens=4096 and the token limit is 8192.
Shipping is 4821 dollars; the zip code is 560001 and the promo code is SAVE20.
The key is to ask about ticket INC-20931 or 550e8400-e29b-41d4-a716-446655440000.
See pi_3MtwBwLkdIwHu7ix28a3tqPa, commit 9fceb02d0ae598e95dc970b74767f19372d61af8 and pk_order_items_by_customer.
I want to change my password to something stronger.
My password is fine. My order was lost, and the new one is A1234.
The login page / settings page is at login example.org/v2-beta.
What is the password policy? Where is my API key?
""".strip().splitlines()


@pytest.mark.parametrize("marked", SECRETS)
def test_a_secret_goes_however_it_is_told_and_the_rest_stays(marked):
    numbered = Redactor(Redact())(re.sub("[«»]", "", marked))

    assert re.sub(r"\[key-\d\]", "KEY", numbered) == re.sub("«.*?»", "KEY", marked)


@pytest.mark.parametrize("text", ORDINARY)
def test_talk_about_secrets_and_other_numbers_stay(text):
    assert Redactor(Redact())(text) == text


def test_a_secret_that_was_told_once_goes_wherever_it_is_repeated():
    redactor, case = Redactor(Redact()), [{"digits": 4821, "order": "148210"}, "My PIN is 4821.", "4821 was refused."]

    assert redactor.thoroughly(lambda: redactor(case)) == [
        {"digits": "[key-1]", "order": "148210"},
        "My PIN is [key-1].",
        "[key-1] was refused.",
    ]


@pytest.mark.parametrize(
    "holder",
    [
        *({name: "4821"} for name in ("pin", "cardPin", "otp", "X-Api-Key", "password_confirmation", "backup_codes")),
        {"name": "password", "value": "4821"},
        {"password": {"new": "4821"}},
    ],
)
def test_a_secret_in_a_field_goes_however_short_it_is(holder):
    others = {"shipping": "7350", "max_tokens": 4096, "token": "expired", "zip_code": "560001"}

    assert Redactor(Redact())([holder, others]) == [json.loads(json.dumps(holder).replace("4821", "[key-1]")), others]


@pytest.mark.parametrize(
    ("question", "redacted"), [("What is your PIN?", "Sure, it's [key-1]."), ("Which order?", "Sure, it's 4821.")]
)
def test_a_reply_is_a_secret_where_one_was_asked_for(question, redacted):
    redactor = Redactor(Redact())
    redactor.hear(question, "Sure, it's 4821.")

    assert redactor("Sure, it's 4821.") == redacted


def test_a_key_of_the_environment_goes_whatever_it_looks_like(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "plainwords")

    assert Redactor(Redact())("It said plainwords twice.") == "It said [key-1] twice."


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


@pytest.mark.parametrize("text", ["thanks 🙏", "two lines\nand a blank one\n\n"])
def test_yaml_shows_a_text_as_it_is_and_can_be_added_to(text):
    written = as_yaml([text]) + as_yaml([text])

    assert text.partition("\n")[0] in written and read_yaml(written, "file").plain() == [text, text]


@given(st.text() | st.text("01e.-: #\n\r\t'~\x85\u2028") | st.sampled_from(["1e3", "null", "no", "<<", "007"]))
def test_any_text_reads_back_from_the_yaml_that_is_written(text):
    value = [{"input": text, "map": {text: [text]}}]

    assert json.dumps(read_yaml(as_yaml(value), "file").plain()) == json.dumps(value)


def test_secrets_are_found_all_over_a_long_text_and_whole_however_long_they_are():
    prose, body = "İt was a calm day, and we went on. " * 40, "\n".join(["QUJD" * 16] * 30)
    pem = f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----"
    said = ["My PIN is {} now.", "{} is my new password.", "Use {} here.", "Then: {}"]
    values = ["4821", "hunter#2", "sk-" + "a1B2c3D4" * 90, pem]
    text = f" {prose}".join(["", *map(str.format, said, values), ""])
    hidden = (each.format(f"[key-{number}]") for number, each in enumerate(said, 1))
    assert Redactor(Redact())(text) == f" {prose}".join(["", *hidden, ""])
