"""Sends a request again in another spelling where its server refuses it, and remembers the spelling that was taken."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import orjson

from pact.harness.adaptations import ADAPTATIONS, adapted, not_taken
from pact.ir.families import Quirk
from pact.ir.settings import Settings
from pact_grid.tap.faults import UpstreamError
from pact_grid.tap.upstream import RequestRefused

_REFUSED_BY_A_TEMPLATE = (404, 500)
"""Some servers answer so where their chat template raises an error."""
_NOT_NAMED = ("max_tokens", "extra_body")
"""A limit on tokens has errors of its own, and a server names a further field by itself."""
_READ = 4000
"""How much of a refusal is searched. Some repeat the whole request."""


class ServerQuirks:
    """What one model's server is known to refuse: by the catalogue, and by this run's requests so far."""

    def __init__(self, declared: Collection[Quirk]) -> None:
        self.any_known = bool(declared)
        self._known = set(declared)
        self._refused_temperatures: set[str] = set()

    def of(self, request: dict[str, Any]) -> set[Quirk]:
        refused = self._refused_temperatures and _sampling(request) in self._refused_temperatures
        return self._known | {Quirk.NO_TEMPERATURE} if refused else self._known

    def learn(self, quirks: Collection[Quirk], request: dict[str, Any]) -> None:
        self.any_known = True
        self._known |= set(quirks) - {Quirk.NO_TEMPERATURE}
        if Quirk.NO_TEMPERATURE in quirks:
            self._refused_temperatures.add(_sampling(request))


@dataclass(slots=True)
class AdaptingRequest:
    """One request, whose spelling is settled only when its turn comes. A quirk is learnt only from a reply."""

    request: dict[str, Any]
    quirks: ServerQuirks
    default_temperatures: Collection[float] = ()
    """Those that nobody wrote, and that may so be left out."""
    body: bytes = b""
    """Of the latest try."""
    _applied: tuple[Quirk, ...] = ()
    _suspected: frozenset[Quirk] = frozenset()
    _has_failed: bool = False

    def spell(self) -> bytes:
        """The `body` for the next try, by all that is known now."""
        request = self.request
        if self.quirks.any_known or self._suspected:
            request, self._applied = self._spelled(self._suspected)
        self.body = orjson.dumps(request)
        return self.body

    def adapt_to(self, fault: UpstreamError) -> bool:
        """Whether to try again at once, without something that the server has just refused."""
        if fault.kind not in ("request", "tokens") and fault.status not in _REFUSED_BY_A_TEMPLATE:
            return False
        for quirk in _quirks_named_in(str(fault)):
            if quirk not in self._applied and quirk in self._spelled(self._suspected | {quirk})[1]:
                # A server's own failure may pass by itself, and the other spelling would then get the credit.
                if fault.kind != "server" or self._has_failed:
                    self._suspected |= {quirk}
                self._has_failed = True
                return True
        return False

    def answered(self) -> tuple[Quirk, ...]:
        """Notes that the latest spelling was taken, and gives what was changed for it."""
        if self._suspected:
            self.quirks.learn(self._suspected, self.request)
        return self._applied

    def _spelled(self, suspected: frozenset[Quirk]) -> tuple[dict[str, Any], tuple[Quirk, ...]]:
        return adapted(self.request, self.quirks.of(self.request) | suspected, self.default_temperatures)


class FixedRequest(AdaptingRequest):
    """A request that has only one spelling."""

    def adapt_to(self, fault: UpstreamError) -> bool:
        return False


def _quirks_named_in(refusal: str) -> list[Quirk]:
    """The quirks that a server's refusal may be about."""
    return [quirk for quirk, adaptation in ADAPTATIONS.items() if _says(refusal, adaptation.refusal)]


def setting_named_in(refusal: RequestRefused, request: dict[str, Any]) -> str | None:
    """The setting of the request that its server does not take."""
    for name in (name for name in Settings.model_fields if name in request and name not in _NOT_NAMED):
        wording = ADAPTATIONS[Quirk.NO_TEMPERATURE].refusal if name == "temperature" else not_taken(rf"\b{name}\b")
        if refusal.param == name or _says(refusal.said, wording):
            return name
    return None


def _says(refusal: str, wording: str) -> bool:
    return bool(re.search(wording, " ".join(refusal[:_READ].lower().split())))


def _sampling(request: dict[str, Any]) -> str:
    """What it depends on whether a temperature is taken: many models refuse one only while they reason."""
    names = ("temperature", "top_p", "reasoning_effort", "reasoning", "thinking", "extra_body")
    return repr([request.get(name) for name in names])
