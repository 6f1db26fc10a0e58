import math
import time
from contextlib import asynccontextmanager

from tests.adapters.chat.conformance.driver import PEOPLE, Driver, Seen
from tests.fakes.dovecot import PASSWORD, Dovecot
from tests.fakes.smtp import AUTHSERV_ID, DROP, FakeSmtp, letter

ADDRESS = "assistant@example.net"
USERS = [f"person{person}@example.org" for person in PEOPLE]


@asynccontextmanager
async def connect(tmp_path):
    with Dovecot() as imap:
        async with FakeSmtp() as smtp:
            yield EmailDriver(imap, smtp)


class EmailDriver(Driver):
    has_rooms = has_buttons = False

    def __init__(self, imap, smtp):
        self.imap, self.smtp = imap, smtp
        self.env = {
            "TALARIA_EMAIL__ADDRESS": ADDRESS,
            "TALARIA_EMAIL__PASSWORD": PASSWORD,
            "TALARIA_EMAIL__IMAP_URL": imap.url,
            "TALARIA_EMAIL__SMTP_URL": smtp.url,
            "TALARIA_EMAIL__AUTHSERV_ID": AUTHSERV_ID,
            "TALARIA_EMAIL__ALLOW": ",".join(USERS),
            "TALARIA_EMAIL__MAILS_PER_THREAD": "100",
        }

    async def say(self, person, text):
        mail = letter(text, sender=USERS[person], References=f"<thread{person}@example.org>")
        # IMAP drops fractions of a second, which could put the mail before the first start.
        self.imap.deliver(ADDRESS, mail, arrived_at=math.ceil(time.time()))
        return mail

    async def redeliver(self, message):
        self.imap.deliver(ADDRESS, message)

    def seen(self, person):
        return [Seen(p.text) for p in self.smtp.posted if p.recipients == [USERS[person]]]

    def throttle(self, seconds):
        self.smtp.faults.append("451 4.7.0 Slow down")

    def cut_off(self):
        self.smtp.faults.append(DROP)
