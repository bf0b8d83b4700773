import pytest

from pact.evidence.keys import keygen, read_signer
from pact.evidence.trust import read_trust


@pytest.fixture
def keys(tmp_path_factory):
    """The paths of two keys, outside the workspace."""
    folder = tmp_path_factory.mktemp("keys")
    for name in ("ours", "theirs"):
        keygen(folder / name)
    return folder / "ours", folder / "theirs"


@pytest.fixture
def signer(keys):
    return read_signer(keys[0])


@pytest.fixture
def trusted(keys):
    return read_trust(keys[0].with_suffix(".pub"))
