"""Whether a hosted model's recorded replies are those of the model that its server has now.

Replies are reused if the server names the same model, and with a warning if it gives no reply or there is no budget to
ask. Those of a run that named several models, as a router does, are reused only if the model has a `revision` and the
server names one of them. A log that recorded no names is reused, with a warning, if the server names just the model
that is asked for, or the model has a `revision`.
"""

from dataclasses import dataclass, field

from pact_grid.protocol.plan import Binding
from pact_grid.store.reuse import ReuseIndex


@dataclass(frozen=True)
class ProbeOutcome:
    """What came of asking a server which model it has."""

    name: str | None = None
    """The model that its reply named, which may be empty. None where it gave no reply."""
    refused: bool = False
    """It was reached and would not answer, as for a model that it does not have."""


@dataclass
class ProbedServers:
    """What one command has learnt of its hosted servers."""

    probed: dict[str, ProbeOutcome] = field(default_factory=dict)
    """By each binding's `server`."""
    own_runs: set[str] = field(default_factory=set)
    """Those that the command has made itself, whose replies need no check."""


class ReuseCheck:
    """Holds earlier runs against what is known of the servers. One that is yet to be probed counts as unchanged."""

    def __init__(self, index: ReuseIndex | None, servers: ProbedServers) -> None:
        self.relied_on: dict[str, Binding] = {}
        """By their ids, the hosted models whose earlier replies would be reused if their servers are unchanged."""
        self.changed: set[str] = set()
        """The ids of those whose servers are not."""
        self._index, self._servers = index, servers
        self._found: dict[tuple[str, str], bool] = {}

    def stands(self, run: str, binding: Binding) -> bool:
        """Whether what `binding` replied in `run` may be reused."""
        if (key := (run, binding.model)) not in self._found:
            self._found[key] = self._stands(run, binding)
        return self._found[key]

    def is_outdated(self) -> bool:
        """Whether a probe since has shown that something which was let stand does not."""
        let_stand = [key for key, stands in self._found.items() if stands and key[1] in self.relied_on]
        return not all(self._stands(run, self.relied_on[model]) for run, model in let_stand)

    def _stands(self, run: str, binding: Binding) -> bool:
        if not (self._index and binding.is_hosted) or run in self._servers.own_runs:
            return True
        if not (recorded := self._index.served(run, binding.server)):
            return True
        names = {name for name in recorded if name} or {name for name in recorded if name is not None}
        if len(names) > 1 and not binding.revision:
            # To keep only the replies of the model that is named now would tilt a router's score towards it.
            return False
        self.relied_on[binding.model] = binding
        probed = self._servers.probed.get(binding.server, ProbeOutcome())
        if probed.name is None:
            stands = not probed.refused
        elif names:
            stands = probed.name in names
        else:
            stands = bool(binding.revision) or probed.name == _asked_for(binding)
        if not stands:
            self.changed.add(binding.model)
        return stands


def _asked_for(binding: Binding) -> str | None:
    """The model's name in a request, which is all that a log that kept no served names shows."""
    return binding.provider.split("/", 1)[-1] if binding.provider else binding.name
