"""A real Dovecot on a loopback port. Every user name logs in, and has a mailbox of its own."""

import grp
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tests.programs import need

PASSWORD = "imap-app-password"  # it is also the one access token that XOAUTH2 accepts

_CONFIG = """
protocols = imap
listen = 127.0.0.1
disable_plaintext_auth = no
auth_mechanisms = plain xoauth2
auth_failure_delay = 0
first_valid_uid = 1
mail_fsync = never
mail_max_userip_connections = 100
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/dovecot.log
mail_location = maildir:{root}/mail/%u
default_login_user = {login_user}
default_internal_user = {user}
default_internal_group = {group}
{ssl}
{capability}
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={root}/mail/%u
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot:
    """With a certificate and its key, it offers STARTTLS at `url` and TLS at `tls_url`."""

    def __init__(self, certificate=None, idles=True):
        self._idles = idles
        self._program = need("dovecot")
        self._certificate = certificate
        self._numbers = itertools.count()
        as_root = os.getuid() == 0
        self._user = "dovecot" if as_root else pwd.getpwuid(os.getuid()).pw_name
        self._group = "dovecot" if as_root else grp.getgrgid(os.getgid()).gr_name
        self._login_user = "dovenull" if as_root else self._user

    def __enter__(self):
        self._root = Path(tempfile.mkdtemp(prefix="dovecot"))  # its sockets need a short path
        self._root.chmod(0o755)
        self._owned(self._root / "mail")
        with (
            socket.create_server(("127.0.0.1", 0)) as a,
            socket.create_server(("127.0.0.1", 0)) as b,
        ):
            port, tls_port = a.getsockname()[1], b.getsockname()[1]
        ssl = "ssl_cert = <{}\nssl_key = <{}".format(*self._certificate or "  ")
        config = self._root / "dovecot.conf"
        config.write_text(
            _CONFIG.format(
                root=self._root,
                user=self._user,
                group=self._group,
                login_user=self._login_user,
                password=PASSWORD,
                port=port,
                tls_port=tls_port if self._certificate else 0,
                capability="" if self._idles else "imap_capability = IMAP4rev1",
                ssl=ssl if self._certificate else "ssl = no",
            )
        )
        self._process = subprocess.Popen([self._program, "-F", "-c", config], process_group=0)
        while not (self._root / "run" / "master.pid").exists():
            assert self._process.poll() is None, "Dovecot did not start"
            time.sleep(0.01)
        self.url, self.tls_url = f"imap://127.0.0.1:{port}", f"imaps://127.0.0.1:{tls_port}"
        return self

    def __exit__(self, *_):
        os.killpg(self._process.pid, 9)  # its own shutdown takes a second
        self._process.wait()
        shutil.rmtree(self._root, ignore_errors=True)

    def deliver(self, user, mail, arrived_at=None, mode=0o600):
        folder = self._maildir(user)
        draft = folder / "tmp" / f"{int(time.time())}.M{next(self._numbers):06}.test"
        draft.write_bytes(mail)
        shutil.chown(draft, self._user, self._group)
        draft.chmod(mode)
        if arrived_at:
            os.utime(draft, (arrived_at, arrived_at))
        draft.rename(folder / "new" / draft.name)

    def seen(self, user):
        """The mails that are marked as read."""
        return list(self._maildir(user).glob("cur/*:2,*S*"))

    def renumber(self, user):
        """As after a restore from backup: the same mail, under a new UIDVALIDITY."""
        folder = self._maildir(user)
        for path in folder.glob("dovecot*"):
            path.unlink()
        (folder / "dovecot-uidlist").write_text("3 V7 N100\n")
        shutil.chown(folder / "dovecot-uidlist", self._user, self._group)

    def _maildir(self, user):
        folder = self._root / "mail" / user
        for path in (folder, folder / "tmp", folder / "new", folder / "cur"):
            self._owned(path)
        return folder

    def _owned(self, folder):
        folder.mkdir(exist_ok=True)
        shutil.chown(folder, self._user, self._group)
