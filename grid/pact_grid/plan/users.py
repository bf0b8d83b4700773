"""Which model plays the user of a suite's cases, and how."""

from pact.errors import refusal
from pact.evals.cases import CaseSet
from pact.harness.user_script import INSTRUCTIONS
from pact.ir.environment import SimulatedUser
from pact.ir.profile import Profile
from pact.loader import LoadedWorkspace


def users_of(loaded: LoadedWorkspace, suite: str, cases: CaseSet) -> list[str]:
    """The model that plays the user, if any of these cases has one."""
    return [user_model(loaded, suite)] if cases.scripted else []


def user_model(loaded: LoadedWorkspace, suite: str) -> str:
    """Raises `PactError` where the workspace names none."""
    if model := loaded.workspace.models.user:
        return model
    cause = f"cases of `{suite}` have a `user`, and no model plays it"
    fix = "name one under `models: {user: ID}`; or set `columns: {user: null}`, if that column means something else"
    raise refusal(loaded.tree.place_of(("evals", suite)), cause, "no-user", fix)


def simulated_user(profile: Profile) -> SimulatedUser:
    return SimulatedUser(instructions=INSTRUCTIONS, settings=profile.user_settings, turns=profile.default("user_turns"))
