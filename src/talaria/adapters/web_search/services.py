"""DuckDuckGo, which needs no key; SearXNG; and Tavily and Brave, which need one."""

import asyncio
import html
import re
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import parse_qs, urlsplit

from pydantic import SecretStr

from talaria.adapters.http import FAILURES, Fetched, Http, patience, reason
from talaria.adapters.web.fetcher import USER_AGENT
from talaria.config.sections.tools import WebSettings
from talaria.core.errors import Invalid, NeedsOperator, Refused, TryLater
from talaria.core.tools.ports import SearchHit, SearchService

SEARCH_SECONDS = 20


def search_service(settings: WebSettings) -> SearchService:
    if settings.service == "off":
        raise Invalid("Web search is turned off")
    return _SERVICES[settings.service](settings)


class Service:
    address = ""
    when_refused = "check its key"

    def __init__(self, settings: WebSettings) -> None:
        self._settings = settings
        self._url = settings.search_url or self.address
        self._name = type(self).__name__

    async def _ask(self, method: str, url: str, **request: Any) -> Fetched:
        try:
            async with Http() as client:
                response = await client.fetch(
                    method, url, timeout=patience(SEARCH_SECONDS), **request
                )
        except FAILURES as error:
            raise TryLater(f"{self._name} did not answer ({reason(error)})") from None
        if response.status in (401, 403):
            raise NeedsOperator(f"{self._name} refused; the operator should {self.when_refused}")
        if response.status in (202, 429):
            raise TryLater(f"{self._name} is limiting searches; try later")
        if response.status != 200:
            raise Refused(f"{self._name} answered {response.status}")
        return response

    def _hits(self, response: Fetched, snippet: str, group: str = "") -> list[SearchHit]:
        try:
            found = response.json().get(group, {"results": []}) if group else response.json()
            return [
                SearchHit(_plain(hit.get("title")), str(hit["url"]), _plain(hit.get(snippet)))
                for hit in found["results"]
                if hit.get("url")
            ]
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Refused(f"{self._name} answered with something other than results") from None


class DuckDuckGo(Service):
    """It has no API for results, so this reads its plain HTML page."""

    address = "https://html.duckduckgo.com/html/"
    when_refused = "set up SearXNG, Tavily or Brave"

    async def search(self, query: str, limit: int) -> Sequence[SearchHit]:
        headers = {"user-agent": USER_AGENT, "referer": self._url}
        response = await self._ask("POST", self._url, data={"q": query}, headers=headers)
        hits = await asyncio.to_thread(_page_hits, response.text)
        if not hits and "no-results" not in response.text:
            remedy = f"if this lasts, the operator should {self.when_refused}"
            raise TryLater(f"{self._name} did not show results; {remedy}")
        return hits


class Searxng(Service):
    when_refused = "add json to search.formats in its settings.yml"

    async def search(self, query: str, limit: int) -> Sequence[SearchHit]:
        base = (self._url or self._settings.searxng_url or "").rstrip("/").removesuffix("/search")
        response = await self._ask("GET", f"{base}/search", params={"q": query, "format": "json"})
        return self._hits(response, "content")


class Tavily(Service):
    address = "https://api.tavily.com/search"

    async def search(self, query: str, limit: int) -> Sequence[SearchHit]:
        headers = {"authorization": f"Bearer {_key(self._settings.tavily_api_key)}"}
        body = {"query": query, "max_results": limit}
        return self._hits(await self._ask("POST", self._url, json=body, headers=headers), "content")


class Brave(Service):
    address = "https://api.search.brave.com/res/v1/web/search"

    async def search(self, query: str, limit: int) -> Sequence[SearchHit]:
        headers = {"x-subscription-token": _key(self._settings.brave_api_key)}
        params = {"q": query, "count": limit}
        response = await self._ask("GET", self._url, params=params, headers=headers)
        return self._hits(response, "description", "web")


_SERVICES: dict[str, Callable[[WebSettings], SearchService]] = {
    "duckduckgo": DuckDuckGo,
    "searxng": Searxng,
    "tavily": Tavily,
    "brave": Brave,
}


def _page_hits(page: str) -> list[SearchHit]:
    import lxml.html

    hits = []
    for result in lxml.html.fromstring(f"<div>{page}</div>").find_class("result"):
        links = result.find_class("result__a")
        if links and "result--ad" not in result.classes:
            href = links[0].get("href", "")
            url = parse_qs(urlsplit(href).query).get("uddg", [href])[0]  # its redirect's target
            snippet = " ".join(part.text_content() for part in result.find_class("result__snippet"))
            hits.append(SearchHit(links[0].text_content(), url, snippet))
    return hits


def _plain(text: object) -> str:
    return html.unescape(re.sub("</?(?:strong|b|em)>", "", str(text or "")))


def _key(key: SecretStr | None) -> str:
    return key.get_secret_value() if key else ""
