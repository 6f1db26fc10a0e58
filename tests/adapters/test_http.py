import asyncio
import os
import ssl
import subprocess

import aiohttp
import pytest
from aiohttp import web

from talaria.adapters import http
from tests.fakes.loopback import LoopbackServer
from tests.programs import need


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield
    http._trusted_certificates.cache_clear()


async def echo(request):
    response = web.json_response(dict(request.headers))
    response.set_cookie("session", "private")
    return response


async def test_more_streams_than_the_usual_pool_holds_run_at_once():
    everyone = asyncio.Barrier(150)

    async def meet(request):
        return web.json_response(await everyone.wait())

    async with LoopbackServer({"/": meet}) as server, http.Http() as client:
        answers = await asyncio.gather(*(client.fetch("GET", server.url) for _ in range(150)))
    assert len({answer.text for answer in answers}) == 150


async def test_one_persons_cookies_are_not_sent_for_the_next():
    async with LoopbackServer({"/": echo}) as server, http.Http() as client:
        await client.fetch("GET", server.url)
        assert "Cookie" not in (await client.fetch("GET", server.url)).json()


async def test_a_login_in_the_address_is_sent_as_a_header():
    async with LoopbackServer({"/": echo}) as server, http.Http() as client:
        address, key = server.url.replace("//", "//me:pw@"), {"Authorization": "Bearer key"}
        seen = (await client.fetch("GET", address, headers=key)).json()
    assert seen["Authorization"] == "Basic bWU6cHc="


async def test_a_request_that_left_is_not_called_unsent():
    async def hang_up(request):
        request.transport.close()
        return web.Response()

    async with LoopbackServer({"/": hang_up}) as server, http.Http() as client:
        with pytest.raises(http.FAILURES) as caught:
            await client.fetch("POST", server.url, data=b"once")
    assert not isinstance(caught.value, http.NEVER_LEFT)


async def test_an_endless_answer_is_given_up():
    async def flood(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(bytes(1 << 16))

    async with LoopbackServer({"/": flood}) as server, http.Http() as client:
        with pytest.raises(http.TooLarge, match="4 MB"):
            await client.fetch("GET", server.url)


async def test_the_proxy_variables_are_honoured(monkeypatch):
    async with LoopbackServer({"/": echo}) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.removeprefix("http://"))
        monkeypatch.setenv("NO_PROXY", "inside.invalid")
        async with http.Http() as client:
            seen = (await client.fetch("GET", "http://far.invalid/")).json()
    assert seen["Host"] == "far.invalid"
    for direct in ("http://a.inside.invalid", "http://localhost:1", "https://far.invalid"):
        assert http.proxy_for(direct) is None


async def test_certificates_are_loaded_late_and_from_the_named_file(monkeypatch, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=own -addext subjectAltName=IP:127.0.0.1"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([need("openssl"), *request.split(), *files], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    server = await asyncio.get_running_loop().create_server(
        web.Server(echo), "127.0.0.1", 0, ssl=context
    )
    url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    http._trusted_certificates.cache_clear()
    async with server, http.Http() as stranger, http.Http() as friend:
        with pytest.raises(aiohttp.ClientConnectorError, match="certificate"):
            await stranger.fetch("GET", url)
        http._trusted_certificates.cache_clear()
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert (await friend.fetch("GET", url)).status == 200
