"""Whether a run has the keys that it needs, by any of the ways in which a provider lets one sign in."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pact.errors import Place, refusal
from pact.secrets import secret_in

_AWS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE_NAME", "AWS_ROLE_NAME", "AWS_DEFAULT_PROFILE")
_GOOGLE = ("VERTEXAI_PROJECT", "VERTEX_PROJECT", "VERTEXAI_CREDENTIALS", "VERTEX_CREDENTIALS")
_OTHER_VARIABLES = {
    "bedrock": _AWS,
    "sagemaker": _AWS[1:],
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_AD_TOKEN", "AZURE_CLIENT_ID"),
    "vertex_ai": (*_GOOGLE, "GOOGLE_APPLICATION_CREDENTIALS"),
    "huggingface": ("HF_TOKEN",),
    "cohere": ("CO_API_KEY",),
    "openrouter": ("OR_API_KEY",),
    "replicate": ("REPLICATE_API_TOKEN",),
    "volcengine": ("ARK_API_KEY",),
    "vercel_ai_gateway": ("VERCEL_OIDC_TOKEN",),
}
"""By provider: those that LiteLLM signs in with, though its own check of the environment does not know them."""
_AWS_FILES = {"AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials", "AWS_CONFIG_FILE": "~/.aws/config"}
_MAKER_OF_MACHINE = Path("/sys/class/dmi/id/sys_vendor")


class KeyCheck:
    """Refuses a run that lacks a key. For a `dry` one, which calls nothing, it warns."""

    def __init__(self, dry: bool = False) -> None:
        self.warnings: list[str] = []
        self._dry = dry

    def require(self, user: str, variables: Iterable[str], place: Place) -> None:
        """The variables that a tool or a remote agent needs, on this machine."""
        if missing := [variable for variable in variables if not secret_in(variable)]:
            self._lacks(user, missing, "", place)

    def require_on_nodes(self, model: str, missing: Sequence[Sequence[str]], place: Place) -> None:
        """`missing` has the variables that each node lacks for the model. Any node may call it."""
        if lacking := sum(map(bool, missing)):
            where = f" on {lacking} of the {len(missing)} nodes" if len(missing) > 1 else ""
            self._lacks(f"`{model}`", sorted({key for keys in missing for key in keys}), where, place)

    def _lacks(self, user: str, missing: Sequence[str], where: str, place: Place) -> None:
        cause = f"{user} needs the environment variable {' and '.join(missing)}, which is not set{where}"
        if not self._dry:
            raise refusal(place, cause, "missing-key", f"export {missing[0]} where the run takes place")
        if (warning := f"a run would be refused: {cause}") not in self.warnings:
            self.warnings.append(warning)


def signs_in_otherwise(maker: str) -> bool:
    """Whether this machine has credentials for a provider other than its usual key. It asks no server."""
    if any(map(os.environ.get, _OTHER_VARIABLES.get(maker, ()))):
        return True
    if maker in ("bedrock", "sagemaker"):
        files = [os.environ.get(variable, usual) for variable, usual in _AWS_FILES.items()]
        has_role = os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() != "true" and _runs_on("Amazon EC2")
        return has_role or any(Path(file).expanduser().is_file() for file in files)
    if maker == "vertex_ai":
        folder = Path(os.environ.get("CLOUDSDK_CONFIG", "~/.config/gcloud")).expanduser()
        return _runs_on("Google") or (folder / "application_default_credentials.json").is_file()
    return False


def _runs_on(cloud: str) -> bool:
    """Whether this is a machine of that cloud, and so may have a role of its own."""
    with suppress(OSError):
        return _MAKER_OF_MACHINE.read_text().strip() == cloud
    return False
