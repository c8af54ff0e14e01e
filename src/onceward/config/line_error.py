"""The error that the readers of a file's text raise."""


class LineError(Exception):
    """A mistake in a file, at a known line."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line
