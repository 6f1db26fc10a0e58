"""What the steps of the guided set-up share."""

from collections.abc import Awaitable, Callable

from pydantic import SecretStr

from talaria.config.files import BadSettings
from talaria.config.settings import Settings
from talaria.core.classes import serviceclass
from talaria.gateway.console import SIGN_WIDTH, Console
from talaria.gateway.doctor.findings import Finding
from talaria.gateway.setup.editor import Changes, Editor

Trial = Callable[[Settings], Awaitable[Finding]]

RESTART = (
    "Talaria is running, and connects to platforms only as it starts. Restart it: "
    "`talaria service install` does, if it is a service."
)


@serviceclass
class Guide:
    editor: Editor
    console: Console

    async def obtain(self, ask: Callable[[Settings], Changes], trial: Trial) -> Changes | None:
        """Ask until the answers work, or are wanted anyway. None if they are given up."""
        settings = self.editor.settings
        while changes := ask(settings):
            try:
                settings = self.editor.preview(changes)
            except BadSettings as error:
                self.console.verdict("failed", str(error))
                if self.console.confirm("Try again?", default=True):
                    continue
                return None
            self.console.say("Checking...")
            if report(self.console, await trial(settings)):
                return changes
            wishes = {"Try again": "again", "Keep it anyway": "keep", "Leave it": "leave"}
            if (wish := self.console.choose(wishes)) != "again":
                return changes if wish == "keep" else None
        return None

    def save(self, changes: Changes) -> None:
        for warning in self.editor.save(changes):
            self.console.verdict("warning", warning)

    def value(self, question: str, key: str, default: str, tidy: Callable[[str], str] = str) -> str:
        """A valid value for the setting, or nothing."""
        while typed := self.console.ask(question, default):
            try:
                self.editor.preview({key: tidy(typed)})
            except BadSettings as error:
                self.console.verdict("failed", str(error))
            else:
                return tidy(typed)
        return ""

    def secret(self, question: str, present: SecretStr | None) -> str:
        """Quotes that were copied with it are dropped."""
        kept = present.get_secret_value() if present else ""
        typed = self.console.ask(question, kept, secret=True)
        return typed[1:-1] if typed[:1] in ("'", '"') and typed[-1] == typed[0] else typed


def report(console: Console, finding: Finding) -> bool:
    """Show it, and say whether it is good enough to save."""
    console.verdict(finding.state, finding.detail)
    if finding.remedy and finding.state != "failed":  # a failure's remedy is this very command
        console.say(finding.remedy.partition("`talaria setup`")[0], SIGN_WIDTH)
    return finding.state != "failed"
