"""Cut a stream of bytes into its messages, wherever the network happened to break it."""

from codecs import BOM_UTF8


class LineDecoder:
    """One message a line, as in JSON Lines. It works on bytes, so U+2028 ends no line."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        return [line for line in self._lines(chunk) if line.strip()]

    def close(self) -> list[bytes]:
        """What is left when the stream ends without its last line ending."""
        return self.feed(b"\n\n\n")

    def _lines(self, chunk: bytes) -> list[bytes]:
        ends_line = b"\n" in chunk or b"\r" in chunk
        self._unfinished += chunk
        if not ends_line:
            return []
        lines = bytes(self._unfinished).splitlines(keepends=True)
        # A final CR waits too: it may be the first half of CRLF.
        self._unfinished = bytearray(b"" if lines[-1].endswith(b"\n") else lines.pop())
        return [line.rstrip(b"\r\n").removeprefix(BOM_UTF8) for line in lines]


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
