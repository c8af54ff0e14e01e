"""Decodes server-sent events from blocks of bytes that may be split anywhere."""


class EventDecoder:
    """Extracts the `data` of each event in a stream. Comments and other fields are skipped."""

    def __init__(self) -> None:
        self._line: list[bytes] = []
        self._data: list[bytes] = []
        self._after_cr = False

    def feed(self, block: bytes) -> list[bytes]:
        """Take the next bytes, and return the events that they complete."""
        if self._after_cr:  # a CRLF split between two reads is one line end
            block = block.removeprefix(b"\n")
        self._after_cr = block.endswith(b"\r")
        lines = block.splitlines()
        unfinished = lines.pop() if lines and not block.endswith((b"\n", b"\r")) else None
        if lines and self._line:
            lines[0] = b"".join([*self._line, lines[0]])
            self._line.clear()
        if unfinished:
            self._line.append(unfinished)
        events = []
        for line in lines:
            if line.startswith((b"data:", b"\xef\xbb\xbfdata:")):
                self._data.append(line.partition(b":")[2].removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
        return events

    def close(self) -> list[bytes]:
        """Return the last event, if the stream ended without the blank line after it."""
        return self.feed(b"\n\n\n")
