"""What the hosted providers' JSON calls share."""

import json
from typing import Any

import httpx

from talaria.adapters.http import new_client
from talaria.adapters.models.failures import retry_after
from talaria.config.sections.recall import ServiceSettings
from talaria.core.errors import NeedsOperator, Refused, TryLater
from talaria.core.markup import shortened

ANSWER_BYTES = 4 << 20


class Missing(NeedsOperator):
    """A 404: nothing is stored there, or the address is wrong."""


class Service:
    def __init__(self, name: str, settings: ServiceSettings, hosted_url: str, scheme: str) -> None:
        if settings.api_key is None and settings.base_url is None:
            raise NeedsOperator(f"{name} needs a key; run `talaria memory setup {name} KEY`")
        self._name = name
        self._url = (settings.base_url or hosted_url).rstrip("/")
        key = settings.api_key
        self._headers = {"Authorization": f"{scheme} {key.get_secret_value()}"} if key else {}
        self._http = new_client()

    async def call(self, method: str, path: str, body: object = None, **query: str | int) -> Any:
        """The answer's JSON, or None if it has none."""
        url, data = self._url + path, bytearray()
        try:
            async with self._http.stream(
                method, url, params=query or None, json=body, headers=self._headers
            ) as response:
                async for chunk in response.aiter_bytes():
                    data += chunk
                    if len(data) > ANSWER_BYTES:
                        raise Refused(f"{self._name} sent an answer that is too large")
        except httpx.HTTPError as error:
            reason = str(error) or "it did not answer"
            raise TryLater(f"{self._name} at {self._url} cannot be reached: {reason}") from error
        self._check(response, data.decode(errors="replace"))
        try:
            return json.loads(data) if data else None
        except (ValueError, RecursionError):
            raise NeedsOperator(f"{self._url} does not answer in JSON; check the address") from None

    async def aclose(self) -> None:
        await self._http.aclose()

    def _check(self, response: httpx.Response, text: str) -> None:
        status = response.status_code
        reason = f"{self._name} answered {status}: {shortened(text, 160) or 'no reason given'}"
        if status in (401, 402, 403):
            raise NeedsOperator(f"{self._name} refused the key ({status}); check it and its plan")
        if status in (408, 409, 429) or status >= 500:
            raise TryLater(reason, retry_after(response.headers))
        if status == 404:
            raise Missing(f"{reason}; check the address")
        if status == 405 or 300 <= status < 400:
            raise NeedsOperator(f"{reason}; check the address")
        if status >= 400:
            raise Refused(reason)
