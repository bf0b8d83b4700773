"""The answers for one more run of a program, in which no step's model is asked."""

from collections.abc import Sequence

from pact.steps.requests import CapturedCall, RequestTracker


class ReplayedAnswers:
    """Gives each call the answer that is listed for it, in its request."""

    def __init__(self, requests: Sequence[Sequence[CapturedCall]], others: Sequence[CapturedCall]) -> None:
        """`others` are the calls that were of no request when the program last ran."""
        self._tracker, self._others = RequestTracker(requests), {call.key: call for call in others}
        self._left = [[*calls] for calls in requests]
        self._last, self._asked = 0, set[int]()

    def answer(self, step: str, key: str) -> CapturedCall | None:
        number, call = self._tracker.claim(key)
        if number is None and key in self._others:
            return self._others[key]
        self._last = self._last if number is None else number
        self._asked.add(self._last)
        left = self._left[self._last]
        # A prompt may have the time in it, or an id, and so be new in each run.
        call = call or next((each for each in left if each.step == step), None)
        if call in left:
            left.remove(call)
        return call

    def was_asked(self, request: int) -> bool:
        return request in self._asked
