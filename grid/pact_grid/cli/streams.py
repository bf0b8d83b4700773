"""Standard output and error that never raise, so that a closed pipe or a full disk does not end a command's work."""

import io
from typing import Any, TextIO


class ForgivingFile(io.FileIO):
    """An open file that keeps its first failure to write, and drops all that it is given from then on."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return len(data) if self.failure else super().write(data)
        except OSError as error:
            self.failure = error
            return len(data)


def forgiving(stream: TextIO) -> tuple[TextIO, ForgivingFile | None]:
    """The stream on a `ForgivingFile`, with that file. A stream that writes to no file stays as it is."""
    try:
        file = ForgivingFile(stream.fileno(), "w", closefd=False)
    except (AttributeError, OSError):
        return stream, None
    return io.TextIOWrapper(io.BufferedWriter(file), stream.encoding, "backslashreplace", line_buffering=True), file
