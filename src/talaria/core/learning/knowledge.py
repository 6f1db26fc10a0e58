"""The parts of memory and skills, as other features are handed them."""

from talaria.core.classes import valueclass
from talaria.core.knowledge.library import Library
from talaria.core.knowledge.skills import Skills
from talaria.core.learning.announcer import Announcer
from talaria.core.learning.decisions import Decisions
from talaria.core.learning.ledger import Ledger
from talaria.core.learning.memory import Memory
from talaria.core.learning.sharing import Sharing
from talaria.core.learning.working_copy import WorkingCopy


@valueclass
class Knowledge:
    """Any writer does this:

    async with knowledge.files.transaction(profile) as tx:
        proposal = await knowledge.ledger.propose(tx, Proposal(...))
        await knowledge.announcer.announce(tx, proposal)
    """

    library: Library
    skills: Skills
    memory: Memory
    ledger: Ledger
    decisions: Decisions
    sharing: Sharing
    announcer: Announcer
    files: WorkingCopy
