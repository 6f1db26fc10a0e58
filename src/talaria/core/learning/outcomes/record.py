"""The values that a skill's record is made of, and their words."""

from dataclasses import asdict
from typing import Literal

from talaria.core.classes import valueclass
from talaria.core.learning.outcomes.intervals import Estimate, proportion
from talaria.core.markup import counted
from talaria.core.parts import Context
from talaria.core.types import Json

Verdict = Literal["good", "bad"]
Signal = Literal["command", "thumb", "correction", "retry", "failure"]

STATED: tuple[Signal, ...] = ("command", "thumb")
"""What a person said outright, which outranks what is read from their conduct."""

COMPLAINT = Context("They marked your last answer as wrong, and say why. Put it right.", "verdict")


@valueclass
class Cost:
    """Of one run, or the mean of several."""

    calls: float
    errors: float
    tokens: float
    seconds: float
    dollars: float | None = None

    def __str__(self) -> str:
        failed = f" ({round(self.errors, 1):g} failed)" if round(self.errors, 1) else ""
        price = f", ${self.dollars:.3f}" if self.dollars else ""
        return (
            f"{round(self.calls, 1):g} tool call{'' if self.calls == 1 else 's'}{failed},"
            f" {self.tokens:,.0f} tokens{price}, {self.seconds:,.1f} s"
        )


@valueclass
class Tally:
    uses: int = 0
    good: int = 0
    bad: int = 0
    mean: Cost | None = None

    @property
    def unknown(self) -> int:
        return self.uses - self.good - self.bad

    @property
    def success(self) -> Estimate | None:
        """Among the uses that have a verdict. Silence counts neither way."""
        return proportion(self.good, self.good + self.bad) if self.good or self.bad else None

    def __str__(self) -> str:
        if not self.uses:
            return "not used yet"
        if (success := self.success) is None:
            return f"{counted(self.uses, 'use')}, success unknown"
        return (
            f"{counted(self.uses, 'use')} ({self.good:,} good, {self.bad:,} bad,"
            f" {self.unknown:,} unknown), success {success.value:.0%}"
            f" (likely {success.low:.0%} to {success.high:.0%})"
        )

    def described(self) -> str:
        return f"{self}; on average {self.mean}" if self.mean else str(self)

    def data(self) -> Json:
        rate = self.success
        success = rate and {"rate": rate.value, "low": rate.low, "high": rate.high}
        return asdict(self) | {"unknown": self.unknown, "success": success}


@valueclass
class Use:
    turn_id: int
    calls: int | None  # None, like `errors`, unless the turn ran to its end
    errors: int | None
    verdict: Verdict | None
    signal: Signal | None


@valueclass
class Edition:
    """A revision that changed a skill's files."""

    id: int
    revision: str
    digest: str
    origin: str
    at: float
    flagged: int
