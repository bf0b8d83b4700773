"""Images and recorded calls. Agents answer in text, so these come from a case's files."""

import base64
import io
import re
import wave
from itertools import pairwise
from typing import Any, Literal, Self

from deepeval.test_case import Audio, MLLMImage, Turn
from deepeval.test_case.llm_test_case import _MLLM_IMAGE_REGISTRY
from pydantic import NonNegativeFloat, TypeAdapter, ValidationError

from pact.evals.cases import Case
from pact.evals.judge import fenced
from pact.ir.document import Document

_PLACEHOLDER = re.compile(r"(\[DEEPEVAL:IMAGE:\w+\])")


def escape_placeholders(text: str) -> str:
    """Breaks up what looks like DeepEval's placeholder for an image, since it would open the path or URL in that."""
    return text.replace("[DEEPEVAL:", "[DEEPEVAL ")


class Images:
    """One grading's images. DeepEval keeps every image for good, unless it is taken out of its registry."""

    def __init__(self) -> None:
        self._images: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for image in self._images.values():
            del _MLLM_IMAGE_REGISTRY[image._id]

    def placeholder(self, data_url: str) -> str:
        kind, _, data = data_url.removeprefix("data:").partition(";base64,")
        image = MLLMImage(dataBase64=data, mimeType=kind)
        self._images[str(image)] = image
        return str(image)

    def content(self, prompt: str) -> str | list[dict[str, Any]]:
        """The prompt as a message, with each image where its placeholder was."""
        if not self._images:
            return prompt
        return [
            {"type": "image_url", "image_url": {"url": self._images[part].as_data_uri()}}
            if part in self._images
            else {"type": "text", "text": part}
            for part in _PLACEHOLDER.split(prompt)
            if part.strip()
        ]


class Spoken(Document):
    """One turn of a recorded call."""

    model_config = {"coerce_numbers_to_str": True}

    role: Literal["user", "assistant"]
    content: str
    file: str | None = None
    start_time: NonNegativeFloat | None = None
    """In seconds from the start of the call."""
    interrupted: bool | None = None
    provider_transcript: str | None = None
    """On the assistant's turn: what it took the caller to have said."""

    def audio(self) -> Any:
        """The turn's file as DeepEval's `Audio`, if it has one. Raises ValueError."""
        if self.file is None:
            return None
        data = base64.b64decode(self.file.partition(";base64,")[2])
        try:
            with wave.open(io.BytesIO(data)) as clip:
                seconds = clip.getnframes() / clip.getframerate()
        except (wave.Error, EOFError, ZeroDivisionError):
            raise ValueError("a `file` is not PCM WAV") from None
        return Audio.from_bytes(data, "audio/wav", duration=seconds, start_time=self.start_time)


_CALL = TypeAdapter(list[Spoken])


def recorded_turns(case: Case, judged: bool) -> list[Any]:
    """The case's `call` as DeepEval's turns. Raises ValueError."""
    try:
        call = _CALL.validate_python(case.fields["call"])
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(": ".join([*(f"`{key}`" for key in fault["loc"][1:]), fault["msg"]])) from None
    return [
        Turn(
            role=turn.role,
            content=fenced(turn.content) if judged and turn.role == "assistant" else turn.content,
            audio=turn.audio(),
            interrupted=turn.interrupted,
            provider_transcript=turn.provider_transcript,
        )
        for turn in call
    ]


def missing_in_call(metric: str, turns: list[Any]) -> str | None:
    """What a call must have for the metric to give a score, and has not."""
    clips = [turn for turn in turns if turn.audio]
    own = sum(turn.role == "assistant" for turn in clips)
    if metric == "TranscriptionAccuracy":
        pairs = pairwise(turns)
        heard = any((a.role, b.role) == ("user", "assistant") and b.provider_transcript is not None for a, b in pairs)
        return None if heard else "`provider_transcript` on an assistant's turn that follows the user's"
    if metric == "TurnTakingNaturalness":
        timed = 0 < own < len(clips) and all(turn.audio.start_time is not None for turn in clips)
        return None if timed else "a `file` from each speaker, and a `start_time` with every `file`"
    least = 2 if metric == "VoiceConsistency" else 1
    return None if own >= least else f"a `file` on at least {least} of the assistant's turns"
