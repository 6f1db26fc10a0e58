"""From settings to a model."""

import httpx

from talaria.adapters.models.endpoint import Endpoint
from talaria.adapters.models.openai import OpenAIModel
from talaria.config.home import Home
from talaria.config.sections.models import ModelSettings, ProviderKeys
from talaria.core.ports import Model

SILENCE_SECONDS = 300


class ModelFactory:
    def __init__(self, home: Home, http: httpx.AsyncClient) -> None:
        self._home = home
        self._http = http

    def build(self, settings: ModelSettings, keys: ProviderKeys) -> Model:
        """This is cheap: whatever takes time happens in the model's `describe`."""
        key = settings.api_key or keys.openai
        endpoint = Endpoint(
            self._http,
            settings.base_url or "https://api.openai.com/v1",
            key.get_secret_value() if key else None,
            settings.timeout_seconds or SILENCE_SECONDS,
        )
        return OpenAIModel(settings, endpoint)
