"""What the engine is busy with, for a status line and for a terminal."""

import shutil
import sys

import structlog

BAR_CELLS = 20
MEGABYTE = 1_000_000

log = structlog.get_logger()


class Progress:
    def __init__(self) -> None:
        self.text = ""
        self._drawn = False

    def step(self, text: str) -> None:
        self.end()
        self.text = text
        log.info("The embedded engine is getting ready", step=text)

    def downloaded(self, name: str, done: int, total: int) -> None:
        share = done / total
        amount = f"{share:.0%} of {total / MEGABYTE:,.0f} MB"
        text = f"downloading {name}: {amount}"
        if text != self.text and sys.stderr.isatty():
            line = f"[{'#' * int(share * BAR_CELLS):.<{BAR_CELLS}}] {amount}, {name}"
            sys.stderr.write(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K")
            sys.stderr.flush()
            self._drawn = True
        self.text = text

    def end(self) -> None:
        if self._drawn:
            sys.stderr.write("\n")
        self.text, self._drawn = "", False
