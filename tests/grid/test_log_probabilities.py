"""A reply carries the log probabilities that its request asked for."""

import pytest

from pact.harness.events import TokenLogprob, event_from
from pact_grid.report.trials import PastRun
from tests.support.commands import workspace
from tests.support.grids import run, store_of
from tests.support.model_server import completion

GR = {"token": "gr", "logprob": -0.5, "top_logprobs": [{"token": "bl", "logprob": -1}, {"token": "x", "logprob": None}]}
EEN = {"token": "een", "logprob": -0.25}


@pytest.mark.parametrize(
    ("asked", "tokens", "carried", "total"),
    [
        (True, [GR, EEN], (TokenLogprob("gr", -0.5, {"bl": -1}), TokenLogprob("een", -0.25, {})), -0.75),
        (True, [GR, {"token": "een"}], (), None),
        (False, [GR, EEN], (), None),
    ],
)
def test_they_are_logged_where_they_were_asked_for_and_are_whole(tmp_path, serve, asked, tokens, carried, total):
    response = completion("green")
    response["choices"][0]["logprobs"] = {"content": tokens}
    workspace(tmp_path, {"m": serve(lambda _: response).url}, 1, {"settings": {"extra_body": {"logprobs": asked}}})

    (trial,) = PastRun(store_of(tmp_path), run(tmp_path).run).trials()

    assert (event_from(trial.record.body.events[0]).reply.logprobs, trial.record.calls[0].logprob) == (carried, total)
