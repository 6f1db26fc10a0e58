"""The HTTP API, as a script would use it."""

import json
from contextlib import asynccontextmanager

import aiohttp

TOKEN = "token-of-the-web-tests"


class Client:
    def __init__(self, gateway):
        self.gateway = gateway
        gateway.settings["http.token"] = TOKEN
        self.session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())

    @asynccontextmanager
    async def open(self, method, path, *, token=TOKEN, headers=None, **options):
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        url = self.gateway.url + path
        async with self.session.request(method, url, headers=headers, **options) as response:
            yield response

    async def request(self, method, path, **options):
        """The response, with its `body` read."""
        async with self.open(method, path, **options) as response:
            response.body = await response.read()
            return response

    async def json(self, path, body=None, **options):
        method = "GET" if body is None and not options else "POST"
        response = await self.request(method, path, json=body, **options)
        assert response.ok, response.body
        return json.loads(response.body)

    async def refusal(self, method, path, **options):
        response = await self.request(method, path, **options)
        return response.status, json.loads(response.body)["error"]["message"]

    async def events(self, query=""):
        async with self.open("GET", f"/api/events?{query}") as response:
            async for line in response.content:
                if line.strip():
                    yield json.loads(line.removeprefix(b"data: "))

    async def posts(self, sent):
        """What came of a message, once it is dealt with."""
        events = self.events(f"after={sent['after']}&until={sent['id']}")
        return [event async for event in events if event["event"] == "post"]

    async def say(self, text):
        return await self.posts(await self.json("/api/chat", {"text": text}))

    async def shown(self):
        return [(item["kind"], item["text"]) for item in (await self.json("/api/chat"))["items"]]
