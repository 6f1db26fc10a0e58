"""Asks a person before a risky call runs. The question is a row, so it outlives a restart."""

import asyncio
import re
from dataclasses import field

from talaria.config.loading import Config
from talaria.core.classes import serviceclass
from talaria.core.clock import Clock
from talaria.core.commands.registry import Call, Command, Reply
from talaria.core.conversation.notices import Notices
from talaria.core.conversation.outbox import Outbox
from talaria.core.errors import Invalid, WrongUsage
from talaria.core.ids import new_id
from talaria.core.markup import code_block, literal
from talaria.core.parts import ToolCall
from talaria.core.ports import Database, Reader, Transaction
from talaria.core.store import approvals as store
from talaria.core.store import conversations, jobs, turns
from talaria.core.store.approvals import ALWAYS, Approval
from talaria.core.tools.registry import Risk
from talaria.core.turn import Outcome, Session, Turn
from talaria.core.types import Button, File, Outgoing, Role

LOOK_SECONDS = 1  # another process may be the one that hears the answer
SHOWN_CHARACTERS = 3000  # a longer call is attached whole
_ID = re.compile("[0-9a-f]{8}")
_SPANS = {"once": "once", "session": "session", "conversation": "session", "always": "always"}


@serviceclass
class Approvals:
    db: Database
    config: Config
    outbox: Outbox
    notices: Notices
    clock: Clock
    _decided: asyncio.Event = field(default_factory=asyncio.Event)

    async def require(self, turn: Turn, call: ToolCall, risk: Risk) -> None:
        root = turn.root
        if root.id is None:
            raise Invalid("This call needs approval, which background work cannot ask for.")
        holder = root.errand.id if root.errand else root.session.id
        held = await store.granted(self.db, turn.scope, ALWAYS, holder)
        if risk.grants and held.issuperset(risk.grants):
            return
        key = f"{turn.session.id}:{call.id}"
        approval = await store.of_call(self.db, key) or await self._ask(root, key, holder, risk)
        while approval.state == "waiting":
            if self.clock.now() >= approval.expires_at:
                raise Invalid("Nobody approved this call in time, so it was not run.")
            await self.clock.wait(self._decided, LOOK_SECONDS)
            approval = await store.of_call(self.db, key) or approval
        if approval.state != "approved":
            raise Invalid("The person refused this call. Do not try another way to do the same.")

    async def _ask(self, turn: Turn, key: str, holder: str, risk: Risk) -> Approval:
        assert turn.id
        scope = turn.scope
        where = turn.errand.deliver_to if turn.errand else turn.place.key
        expires_at = self.clock.now() + self.config(scope.profile).agent.approval_seconds
        approval = Approval(
            id=new_id(),
            call=key,
            turn_id=turn.id,
            profile=scope.profile,
            person_id=scope.person.id,
            conversation=where,
            holder=holder,
            grants=risk.grants,
            approver=risk.approver,
            state="waiting",
            expires_at=expires_at,
        )
        async with self.db.transaction() as tx:
            await turns.hold(tx, turn)
            if (conversation := await conversations.get(tx, where)) is None:
                raise Invalid("This call needs approval, and there is no chat to ask in.")
            store.add(tx, approval)
            question = _question(turn, approval, risk)
            if not scope.person.role.covers(risk.approver):
                await self.notices.tell_owners(tx, question)
                question = Outgoing(
                    "This needs an owner's approval, so I have asked.", kind="command"
                )
            self.outbox.put(tx, conversation.place, question)
        return approval

    def commands(self) -> list[Command]:
        member = Role.MEMBER
        return [
            Command("approve", "Let a waiting call run", self._approve, "[session|always]", member),
            Command("approve list", "Show what you have allowed", self._list, "", member, True),
            Command("approve revoke", "Take that back", self._revoke, "NAME|all", member),
            Command("deny", "Refuse a waiting call", self._deny, "", member),
        ]

    async def _approve(self, call: Call) -> Reply:
        words = call.text.lower().split()
        if not all(word in _SPANS or _ID.fullmatch(word) for word in words):
            raise WrongUsage("Use `/approve`, `/approve session` or `/approve always`.")
        spans = [_SPANS[word] for word in words if word in _SPANS]
        async with self.db.transaction() as tx:
            approval = await self._decide(tx, call, "approved")
            if not approval.grants or spans in ([], ["once"]):
                return Reply("Approved.")
            holder = ALWAYS if spans == ["always"] else approval.holder
            store.grant(tx, approval.profile, approval.person_id, holder, approval.grants)
        span = "from now on" if holder == ALWAYS else "here"
        names = literal(", ".join(approval.grants))
        return Reply(f"Approved {span}: {names}. `/approve revoke` takes it back.")

    async def _deny(self, call: Call) -> Reply:
        async with self.db.transaction() as tx:
            await self._decide(tx, call, "denied")
        return Reply("Refused. It will not run.")

    async def _decide(self, tx: Transaction, call: Call, state: str) -> Approval:
        ids = [word for word in call.text.lower().split() if _ID.fullmatch(word)]
        found = [
            approval
            for approval in await store.waiting(tx, self.clock.now())
            if (approval.id in ids if ids else approval.conversation == call.place.key)
        ]
        if not found:
            raise Invalid(
                "That is out of date: no such call is waiting."
                if ids
                else "No call is waiting here."
            )
        approval, person = found[0], call.scope.person
        asker = person.id == approval.person_id and (
            state == "denied" or person.role.covers(approval.approver)
        )
        asked = approval.approver is Role.OWNER or approval.conversation == call.place.key
        if not asker and not (person.role is Role.OWNER and asked):
            who = "an owner" if approval.approver is Role.OWNER else "the person who asked"
            raise Invalid(f"Only {who} can decide that.")
        store.decide(tx, approval, state)
        tx.after_commit(self._announce)
        return approval

    def _announce(self) -> None:
        self._decided.set()
        self._decided = asyncio.Event()

    async def _list(self, call: Call) -> Reply:
        data = [
            {"name": name, "span": span}
            for holder, span in (await _holders(self.db, call)).items()
            for name in sorted(await store.granted(self.db, call.scope, holder))
        ]
        lines = [f"- {literal(row['name'])}: {literal(row['span'])}" for row in data]
        return Reply(
            "\n".join(lines) or "You have allowed nothing.", data=data, personal=bool(data)
        )

    async def _revoke(self, call: Call) -> Reply:
        async with self.db.transaction() as tx:
            holders = await _holders(tx, call)
            held = await store.granted(tx, call.scope, *holders)
            names = [n for n in held if call.text in ("all", n, n.partition(":")[2])]
            if not names:
                raise Invalid("Name what `/approve list` shows, or `all`.")
            for name in names:
                store.revoke(tx, call.scope, name, *holders)
        return Reply("Taken back. I will ask again.")

    async def turn_ended(self, tx: Transaction, turn: Turn, outcome: Outcome) -> None:
        store.drop_of_turn(tx, turn.id)

    async def session_ended(self, tx: Transaction, session: Session) -> None:
        store.drop_of_holder(tx, session.id)

    async def person_forgotten(self, tx: Transaction, person_id: str) -> None:
        store.drop_of_person(tx, person_id)

    async def audience_moved(self, tx: Transaction, old: str, new: str) -> None:
        if old.startswith("person:"):
            store.hand_over(tx, old.removeprefix("person:"), new.removeprefix("person:"))


async def _holders(reader: Reader, call: Call) -> dict[str, str]:
    """Whatever may hold a lasting approval here, with its span in words."""
    visible = await jobs.visible(reader, call.scope)
    of_jobs = {job.id: f"for the job “{job.name}”" for job in visible}
    return {ALWAYS: "always", call.session.id: "in this conversation", **of_jobs}


def _question(turn: Turn, approval: Approval, risk: Risk) -> Outgoing:
    whose = f"the job “{turn.errand.title}”" if turn.errand else turn.scope.person.name
    text = f"May I do this for {literal(whose)}?\n{code_block(risk.summary[:SHOWN_CHARACTERS])}"
    files: tuple[File, ...] = ()
    if len(risk.summary) > SHOWN_CHARACTERS:
        text += "\nThat is its beginning. All of it is attached."
        files = (File("call.txt", "text/plain", risk.summary.encode()),)
    rows = [(Button("Approve", f"/approve {approval.id}"), Button("Deny", f"/deny {approval.id}"))]
    if risk.grants:
        text += f"\nA lasting approval covers: {literal(', '.join(risk.grants))}."
        span = Button(
            "For this job" if turn.errand else "For this conversation",
            f"/approve {approval.id} session",
        )
        rows.append((span, Button("Always", f"/approve {approval.id} always")))
    return Outgoing(text, tuple(rows), files, "command")
