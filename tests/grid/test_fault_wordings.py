"""Each server's way of wording a failure, and of counting tokens, is read for what it means."""

import json

import pytest

from pact.ir.model import Cost, Model
from pact_catalog.hosted import described
from pact_grid.coordinator.limits import Budget, Limiter
from pact_grid.protocol.plan import Binding
from pact_grid.protocol.quota import TapUsage, Traffic
from pact_grid.tap.faults import UpstreamError, fault_for
from pact_grid.tap.streaming import StreamAssembler
from pact_grid.tap.upstream import checked_completion
from pact_grid.tap.usage import usage_in

QUOTA = "You exceeded your current quota, please check your plan and billing details."
WORDINGS = [
    ("context", 400, "Too long.", "context_length_exceeded"),
    ("context", 400, "This model's maximum context length is 4096 tokens. However, your request has 5000", 400),
    ("context", 400, "request (5000 tokens) exceeds the available context size (4096 tokens)", 400),
    ("context", 400, "the prompt is longer than the context length currently available to the model", None),
    ("context", 400, "prompt is too long: 201130 tokens > 200000 maximum", None),
    ("context", 400, "Input is too long for requested model.", None),
    ("context", 400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).", 400),
    ("context", 400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", "3051"),
    ("context", 422, "Input validation error: `inputs` must have less than 1024 tokens. Given: 1168", None),
    ("context", 422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 2048. Given: 3474", None),
    ("context", 400, "Trying to keep the first 15857 tokens when context the overflows. However, the model", None),
    ("context", 400, "The number of tokens to keep from the initial prompt is greater than the context length", None),
    ("tokens", 422, "Input validation error: `max_new_tokens` must be <= 192", None),
    ("filter", 400, "The response was filtered", "content_filter"),
    ("filter", 400, "Output blocked by content filtering policy", None),
    ("filter", 403, "This model requires moderation. Your input was flagged for violence", 403),
    ("filter", 400, "Content Exists Risk", "invalid_request_error"),
    ("tokens", 429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000", "rate_limit_exceeded"),
    ("tokens", 400, "max_tokens is too large: 9000. This model supports at most 4096", None),
    ("low_cap", 400, "`max_tokens` must be greater than `thinking.budget_tokens`.", None),
    ("rate", 429, "Too many tokens, please wait before trying again.", None),
    ("rate", 429, f"{QUOTA} Please retry in 4.2s.", 429),
    ("rate", 429, "Quota exceeded for generate_content_requests_per_minute_per_project", 429),
    ("rate", 429, "Service tier capacity exceeded for this model.", None),
    ("rate", 402, "Too much is in flight.", "in_flight_budget_exhausted"),
    ("quota", 429, QUOTA, "insufficient_quota"),
    ("quota", 429, QUOTA, 429),
    ("quota", 429, f"{QUOTA} GenerateRequestsPerDayPerProjectPerModel-FreeTier. Please retry in 4s.", 429),
    ("quota", 429, "Too many tokens per day, please wait before trying again.", None),
    ("quota", 400, "You have reached your specified workspace API usage limits.", None),
    ("quota", 402, "Insufficient Balance", None),
    ("access", 403, "The security token included in the request is expired", None),
    ("access", 403, "Bearer Token has expired", None),
    ("access", 400, "API key not valid. Please pass a valid API key.", 400),
    ("access", 400, "The provided model identifier is invalid.", None),
    ("request", 403, "Sorry, you have been blocked", None),
    ("request", 400, "Unrecognized request argument supplied: context_management", None),
    ("server", 500, "Context size has been exceeded.", 500),
    ("server", 424, "The model failed.", None),
    ("server", 529, "Overloaded", None),
]


@pytest.mark.parametrize(("kind", "status", "message", "code"), WORDINGS)
def test_a_failure_has_its_kind(kind, status, message, code):
    assert fault_for(status, json.dumps({"error": {"message": message, "code": code}}), {}).kind == kind


def test_a_case_that_a_server_quotes_is_no_evidence():
    asked = "Why do I get: Prompt is too long?"
    request = json.dumps({"messages": [{"role": "user", "content": asked}]}).encode()

    assert fault_for(422, f"Extra inputs are not permitted. Input: {asked}", {}, request).kind == "request"


@pytest.mark.parametrize(
    ("said", "headers", "seconds"),
    [
        ("Please try again in 9s.", {"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ("Please try again in 1m12.5s.", {}, 72.5),
        ("Please try again in 20ms.", {}, 0.02),
        ("Please retry after 37 seconds.", {}, 37),
        ('{"retryDelay": "8s"}', {}, 8),
        ("Please try again later.", {"retry-after": "soon"}, None),
    ],
)
def test_the_wait_is_read_from_a_header_or_the_message(said, headers, seconds):
    assert fault_for(429, said, headers).retry_after == seconds


@pytest.mark.parametrize("read", [checked_completion, lambda chunk: StreamAssembler().add(chunk)])
@pytest.mark.parametrize(
    ("code", "kind"), [(429, "rate"), (402, "quota"), ("context_length_exceeded", "context"), ("oops", "server")]
)
def test_an_error_inside_a_200_counts_by_its_own_code(read, code, kind):
    with pytest.raises(UpstreamError) as raised:
        read({"error": {"code": code, "message": "No."}})

    assert raised.value.kind == kind


@pytest.mark.parametrize(
    ("choice", "finish"),
    [
        ({"message": {"content": "gr"}, "finish_reason": "model_length"}, "length"),
        ({"finish_reason": "content_filter: PROHIBITED_CONTENT"}, "content_filter"),
    ],
)
def test_another_word_for_an_early_finish_is_openais(choice, finish):
    assert checked_completion({"choices": [choice]})["choices"][0]["finish_reason"] == finish


@pytest.mark.parametrize(("seconds", "halted"), [(90, False), (130, True)])
def test_only_429s_for_minutes_on_end_are_taken_for_a_quota(seconds, halted):
    binding = Binding(model="m", concurrency=4, worker_concurrency=4, timeout=1, retries=0)
    limiter = Limiter({"m": binding}, Budget())

    for tenth in range(10 * seconds):
        if not limiter.quota_for("worker", ["m"], ["m"], tenth / 10).pauses:
            limiter.report("worker", TapUsage({"m": Traffic(throttled=1, retry_after=0.5)}), tenth / 10)

    assert ("m" in limiter.halts) == halted


THOUGHT = {"completion_tokens_details": {"reasoning_tokens": 390}}


@pytest.mark.parametrize(
    ("read", "written", "more", "counted"),
    [
        (100, 400, THOUGHT | {"total_tokens": 500}, (100, 400, 0, 0)),
        (100, 10, THOUGHT | {"total_tokens": 500}, (100, 400, 0, 0)),
        (100, 10, THOUGHT, (100, 400, 0, 0)),
        (100, 10, {"total_tokens": 500}, (100, 400, 0, 0)),
        (100, 10, {"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, (100, 10, 60, 30)),
        (100, 10, {"prompt_cache_hit_tokens": 64, "total_tokens": 110}, (100, 10, 64, 0)),
        (0, 10, {"cache_read_input_tokens": 900, "cache_creation_input_tokens": 50}, (950, 10, 900, 50)),
        (100, 10, {"prompt_tokens_details": {"cached_tokens": 60}, "total_tokens": 170}, (160, 10, 60, 0)),
        (100, 10, {"prompt_tokens_details": None, "total_tokens": "many"}, (100, 10, 0, 0)),
        (0, 0, {"total_tokens": 0}, None),
    ],
)
def test_each_token_is_counted_once(read, written, more, counted):
    assert usage_in({"usage": {"prompt_tokens": read, "completion_tokens": written} | more}) == counted


def test_the_cache_has_prices_of_its_own():
    price = described(Model(provider="anthropic/claude-haiku-4-5")).price()

    # $1 a million, a tenth of that from the cache, and a quarter more into it.
    assert price.of(1000, 0, cached=600, stored=200) == pytest.approx((200 + 60 + 250) / 1e6)
    assert price.most(1000, 0) == pytest.approx(1250 / 1e6)
    assert Cost(input=1, output=5).of(1000, 0, cached=600, stored=200) == pytest.approx(1000 / 1e6)


def test_a_cached_price_needs_the_others():
    with pytest.raises(ValueError, match="either per token or per hour"):
        Model(endpoint="http://127.0.0.1:1/v1", cost={"hourly": 1, "cached_input": 0.1})
