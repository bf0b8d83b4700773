"""Whether a hosted model's recorded replies are those of the model that its server has now.

Replies are asked for again if the server names another model, lists other weights, or gives another
`system_fingerprint`. None of that need change with the weights, so they are also asked for again after a day, unless
something vouches for them: a `revision`, a date in the model's name, or the server's digest of the weights.

To ask a few old questions again would vouch for nothing: a new model gives most of the old one's short answers, and the
same model seldom repeats a long one.

Replies are reused with a warning if the server gives no reply or there is no budget to ask. Those of a run that named
several models, as a router does, are reused only if the model has a `revision` and the server names one of them. A log
that recorded no names is held to the name that is asked for, unless the model has a `revision`.
"""

import re
import time
from collections import defaultdict
from dataclasses import dataclass, field

from pact_grid.protocol.plan import Binding
from pact_grid.results.served import ServedFacts
from pact_grid.runlog.records import ListedWeights, ProbeFinding
from pact_grid.store.reuse import ReuseIndex

_DAY = 86_400
"""Long enough for a session's edits and reruns, and short enough that a nightly gate sees new weights."""
_DATED = re.compile(r"(?<!\d)20\d\d-?[01]\d-?[0-3]\d(?!\d)|-2\d(0[1-9]|1[0-2])$")
"""As in `gpt-4o-2024-08-06`, `claude-haiku-4-5-20251001` and `mistral-large-2411`."""


@dataclass(frozen=True)
class ProbeOutcome:
    """What came of asking a server which model it has."""

    name: str | None = None
    """The model that its reply named, which may be empty. None where it gave no reply."""
    refused: bool = False
    """It was reached and would not answer, as for a model that it does not have."""
    fingerprint: str | None = None


@dataclass
class ProbedServers:
    """What one command has learnt of its hosted servers."""

    probed: dict[str, ProbeOutcome] = field(default_factory=dict)
    """By each binding's `server`."""
    listed: dict[str, ListedWeights | None] = field(default_factory=dict)
    """Likewise. None where its list of models says nothing of the weights."""
    own_runs: set[str] = field(default_factory=set)
    """Those that the command has made itself, whose replies need no check."""


class ReuseCheck:
    """Holds earlier runs against what is known of the servers. One that is yet to be probed counts as unchanged."""

    def __init__(self, index: ReuseIndex | None, servers: ProbedServers) -> None:
        self.relied_on: dict[str, Binding] = {}
        """By their ids, the hosted models whose earlier replies may be reused if their servers are unchanged."""
        self.refused: dict[str, ProbeFinding] = {}
        """Why some of a model's are not."""
        self.weights = defaultdict[str, set[ListedWeights]](set)
        """Those that were listed for the replies that are."""
        self._index, self._servers, self._now = index, servers, time.time()
        self._found: dict[tuple[str, str], bool] = {}

    def stands(self, run: str, binding: Binding) -> bool:
        """Whether what `binding` replied in `run` may be reused."""
        if (key := (run, binding.model)) not in self._found:
            self._found[key] = self._stands(run, binding)
        return self._found[key]

    def is_outdated(self) -> bool:
        """Whether a probe since has changed what stands."""
        probed = ((key, stands) for key, stands in self._found.items() if key[1] in self.relied_on)
        return any(stands != self._stands(run, self.relied_on[model]) for (run, model), stands in probed)

    def _stands(self, run: str, binding: Binding) -> bool:
        if not (self._index and binding.is_hosted) or run in self._servers.own_runs:
            return True
        if not (then := self._index.served(run, binding.server)):
            return True
        names = {name for name in then.names if name} or {name for name in then.names if name is not None}
        if len(then.weights) > 1 or (len(names) > 1 and not binding.revision):
            # To keep only the replies of the model that is named now would tilt a router's score towards it.
            return False
        self.relied_on[binding.model] = binding
        if found := self._objection(binding, then, names):
            self.refused[binding.model] = found
        else:
            self.weights[binding.model] |= then.weights
        return not found

    def _objection(self, binding: Binding, then: ServedFacts, names: set[str]) -> ProbeFinding | None:
        probed, listed = self._servers.probed.get(binding.server), self._servers.listed.get(binding.server)
        expected = names or {_asked_for(binding) or ""}
        # An embedder's vectors are cached by its name, so to ask again would change nothing.
        is_pinned = binding.revision or binding.embeds or any(map(_DATED.search, expected))
        # Replicas may keep the same weights in different folders, so only a digest overrules a `revision`.
        is_telling = listed and (listed.is_exact or not binding.revision) and (then.weights or not is_pinned)
        if is_telling and listed not in then.weights:
            return "changed"
        if probed and probed.name is None:
            return "changed" if probed.refused else None
        if probed and probed.name not in expected and (names or not binding.revision):
            return "changed"
        if is_pinned or any(each.is_exact and (listed or not probed) for each in then.weights):
            return None
        if probed and probed.fingerprint and then.fingerprints and probed.fingerprint not in then.fingerprints:
            return "changed"
        return "expired" if self._now - then.oldest > _DAY else None


def _asked_for(binding: Binding) -> str | None:
    """The model's name in a request, which is all that a log that kept no served names shows."""
    return binding.provider.split("/", 1)[-1] if binding.provider else binding.name
