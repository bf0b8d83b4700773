import pytest

from pact.secrets import held_secrets
from pact.secrets.keys import without_keys
from pact_grid.isolation.privacy import scrub


@pytest.mark.parametrize("name", ["SHOP_API_KEY", "db_passwd", "AWS_SECRET_ACCESS_KEY", "SHOP_TOKEN_2"])
def test_runs_packs_and_imports_know_the_same_variables(monkeypatch, name):
    monkeypatch.setenv(name, "q7-made-up-value\n")

    assert held_secrets()["q7-made-up-value"] == name
    assert scrub("got q7-made-up-value") == "got [secret]"
    assert without_keys("got q7-made-up-value") == "got withheld-by-pact"


@pytest.mark.parametrize("name", ["KEYBOARD_LAYOUT", "TOKENIZER_NAME", "SSH_KEY_PATH"])
def test_a_name_that_only_resembles_a_secrets_counts_where_it_is_declared(monkeypatch, name):
    monkeypatch.setenv(name, "q7-made-up-value")

    assert "q7-made-up-value" not in held_secrets()
    assert "q7-made-up-value" in held_secrets([name])


def test_a_hubs_token_of_letters_alone_is_not_copied_and_its_functions_are():
    code = "hf_hub_download(repo, token='%s')"

    assert without_keys(code % ("hf_" + "aBcD" * 9)) == code % "withheld-by-pact"
