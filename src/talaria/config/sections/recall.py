"""Search, compression and memory providers."""

from talaria.config.sections.base import Section


class RecallSettings(Section):
    embeddings: str = "auto"


class ProviderSettings(Section):
    """The keys under `memory` that choose an outside provider."""

    provider: str | None = None


class CompressionSettings(Section):
    enabled: bool = True
