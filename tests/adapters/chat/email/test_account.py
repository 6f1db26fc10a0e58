import ssl

import pytest
from aiohttp import web

from talaria.adapters.chat.email.account import Account, Server
from talaria.adapters.chat.email.checks import check, newest_authserv_id
from talaria.adapters.chat.email.imap import open_mailbox
from talaria.adapters.chat.email.smtp import deliver
from talaria.config.home import Home
from talaria.config.sections.email import EmailSettings
from talaria.core.clock import HOUR, Clock
from talaria.core.errors import NeedsOperator, Refused, TryLater, Uncertain
from tests.clock import MovableClock
from tests.fakes.dovecot import PASSWORD, Dovecot
from tests.fakes.loopback import LoopbackServer
from tests.fakes.smtp import AUTHSERV_ID, DROP, FakeSmtp, letter


def settings(post, **changes):
    return EmailSettings(**post.settings | changes)


async def test_the_check_logs_in_and_reads_the_servers_name(post):
    assert await newest_authserv_id(settings(post)) is None
    post.put(letter("Hello"))
    assert await newest_authserv_id(settings(post)) == AUTHSERV_ID
    assert await check(settings(post)) == f"{post.address} logs in to IMAP and SMTP"
    assert f"checked by {AUTHSERV_ID}" in await check(settings(post, authserv_id="mx.example.com"))


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"password": "wrong"}, "SMTP server .* refused the login .* app password"),
        ({"password": None}, "Set email.password"),
        ({"imap_url": None}, "Set email.imap_url"),
        ({"folder": "Nowhere"}, "check email.folder"),
    ],
)
async def test_a_bad_account_gets_its_remedy(post, changes, remedy):
    with pytest.raises(NeedsOperator, match=remedy):
        await check(settings(post, **changes))


@pytest.mark.parametrize("smtp_tls", ["tls_context", "tls"], ids=["STARTTLS", "smtps"])
async def test_certificates_are_verified(post, certificate, smtp_tls):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*certificate)
    with Dovecot(certificate) as imap:
        async with FakeSmtp(**{smtp_tls: context}) as smtp:
            for url in (imap.url, imap.tls_url):
                with pytest.raises(NeedsOperator, match=r"IMAP server .* not trusted"):
                    await check(settings(post, imap_url=url))
                await check(settings(post, imap_url=url, ca_file=certificate[0]))
            with pytest.raises(NeedsOperator, match=r"SMTP server .* not trusted"):
                await check(settings(post, smtp_url=smtp.url))
            trusting = settings(post, smtp_url=smtp.url, ca_file=certificate[0])
            await deliver(Account(trusting, Clock()), "ann@example.org", letter("Hi"))
            assert smtp.posted[0].encrypted


async def test_a_server_without_idle_is_polled(post, monkeypatch):
    monkeypatch.delattr("imapclient.IMAPClient.idle")  # Dovecot obeys what it does not announce
    with Dovecot(idles=False) as post.imap:
        post.gateway.model.script("One", "Two")
        await post.start({"email.imap_url": post.imap.url})
        for count, answer in enumerate(("One", "Two"), 1):
            post.write("Hello")
            await post.gateway.until(lambda count=count: len(post.smtp.posted) == count, tick=1)
            assert post.smtp.posted[-1].text == answer
        await post.gateway.stop()


def test_only_a_server_on_this_machine_may_go_without_tls():
    assert not Server("imap", "::1", 143, tls=False).upgrades(offered=False)
    with pytest.raises(NeedsOperator, match="offers no STARTTLS"):
        Server("imap", "mail.example.org", 143, tls=False).upgrades(offered=False)


async def test_access_tokens_are_refreshed_and_a_replaced_refresh_token_is_kept(post, tmp_path):
    valid = ["first"]

    async def token(request):
        if (await request.post())["refresh_token"] != valid[-1]:
            return web.json_response({"error": "invalid_grant"}, status=400)
        valid.append(f"next{len(valid)}")
        grant = {"access_token": PASSWORD, "expires_in": HOUR, "refresh_token": valid[-1]}
        return web.json_response(grant)

    async with LoopbackServer({"/token": token}) as server:
        oauth = {"token_url": f"{server.url}/token", "client_id": "id", "refresh_token": "first"}
        chosen, clock = settings(post, password=None, oauth=oauth), MovableClock()
        account = Account(chosen, clock, Home(tmp_path))
        for refreshes in (1, 2):
            async with open_mailbox(account):
                await deliver(account, "ann@example.org", letter("Hi"))
            assert len(valid) == 1 + refreshes
            clock.advance(HOUR)
        await check(chosen, Home(tmp_path))
        valid.append("revoked")
        with pytest.raises(NeedsOperator, match="invalid_grant"):
            await check(chosen, Home(tmp_path))


@pytest.mark.parametrize(
    ("fault", "error"), [("451 Later", TryLater), ("550 No", Refused), (DROP, Uncertain)]
)
async def test_each_failure_to_send_says_what_to_do_next(post, fault, error):
    post.smtp.faults.append(fault)
    with pytest.raises(error):
        await deliver(Account(settings(post), Clock()), "ann@example.org", letter("Hi"))
