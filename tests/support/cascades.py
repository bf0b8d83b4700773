"""Scripted replies that say how sure their model is."""

import math

from tests.support.model_server import completion


def sure(reply, confidence):
    """A text or a completion, as one token of that probability."""
    reply = completion(reply) if isinstance(reply, str) else reply
    choice = reply["choices"][0]
    choice["logprobs"] = {"content": [{"token": choice["message"]["content"] or "", "logprob": math.log(confidence)}]}
    return reply
