"""Codes that admit a stranger, link two accounts or make the first owner. Each works once."""

import re
import secrets

from talaria.core.classes import serviceclass
from talaria.core.clock import HOUR, MINUTE, Clock
from talaria.core.errors import Invalid
from talaria.core.ports import Transaction
from talaria.core.store import people as store
from talaria.core.store.people import Code, Purpose

ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"  # nothing that reads as something else
LENGTH = 8  # 40 bits, against a sender who may try a few hundred a minute
LIFETIMES: dict[Purpose, float] = {"pair": HOUR, "link": 10 * MINUTE, "owner": 30 * MINUTE}
MOST_WAITING = 50  # strangers; past that the rest get no answer until some codes expire


@serviceclass
class Codes:
    clock: Clock

    def issue(
        self,
        tx: Transaction,
        purpose: Purpose,
        subject: str,
        name: str = "",
        conversation: str = "",
    ) -> str:
        now = self.clock.now()
        code = "".join(secrets.choice(ALPHABET) for _ in range(LENGTH))
        store.drop_codes(tx, subject, now)
        store.add_code(
            tx, Code(code, purpose, subject, name, conversation, now + LIFETIMES[purpose])
        )
        return code

    async def may_pair(self, tx: Transaction, identity: str) -> bool:
        """A stranger gets one code an hour."""
        waiting = await store.live_codes(tx, "pair", self.clock.now())
        return len(waiting) < MOST_WAITING and all(code.subject != identity for code in waiting)

    async def find(self, tx: Transaction, purpose: Purpose, typed: str) -> Code | None:
        """Use up the code, if it is one."""
        code = re.sub(r"[\s`-]", "", typed).upper()
        return await store.take_code(tx, code, purpose, self.clock.now())

    async def take(self, tx: Transaction, purpose: Purpose, typed: str) -> Code:
        if code := await self.find(tx, purpose, typed):
            return code
        raise Invalid("That code is wrong, used or expired.")
