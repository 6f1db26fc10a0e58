"""Cut a stream of bytes into its messages, wherever the network happened to break it."""


class LineDecoder:
    """One message a line, as in JSON Lines. It works on bytes, so U+2028 ends no line."""

    def __init__(self) -> None:
        self._unfinished = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        return [line for line in self._lines(chunk) if line.strip()]

    def close(self) -> list[bytes]:
        """What is left when the stream ends without its last line ending."""
        return self.feed(b"\n\n\n")

    def _lines(self, chunk: bytes) -> list[bytes]:
        lines = (self._unfinished + chunk).splitlines(keepends=True)
        # A final CR waits too: it may be the first half of CRLF.
        self._unfinished = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        return [line.rstrip(b"\r\n") for line in lines]


class EventDecoder(LineDecoder):
    """The data of server-sent events. Comments and the other fields are skipped."""

    def __init__(self) -> None:
        super().__init__()
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        events = []
        for line in self._lines(chunk):
            if line.startswith(b"data:"):
                self._data.append(line[5:].removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
        return events
