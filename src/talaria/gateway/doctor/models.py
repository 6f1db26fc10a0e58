"""Trying a model with one small real call."""

from contextlib import aclosing

from talaria.adapters.http import Http
from talaria.adapters.models.detection import DetectedModel
from talaria.adapters.models.factory import ModelFactory
from talaria.adapters.models.providers import LOCAL_PATIENCE_SECONDS, implied_provider
from talaria.config.home import Home
from talaria.config.sections.models import ModelSettings, Provider
from talaria.config.settings import Settings
from talaria.core.errors import Refused
from talaria.core.parts import ModelRequest, Text, ToolSpec, WireMessage
from talaria.core.ports import Model
from talaria.gateway.doctor.findings import PATIENCE_SECONDS, Finding, attempt

SMALL_WINDOW = 16_000  # tokens; the prompt and the tools fill much of anything less

_TOOL = ToolSpec(
    "report_status",
    "Report a status.",
    {"type": "object", "properties": {"status": {"type": "string"}}, "required": ["status"]},
)
_ASKING = WireMessage("user", (Text(f'Call the tool {_TOOL.name} with the status "ready".'),))
_REQUEST = ModelRequest((), (_ASKING,), (_TOOL,), max_tokens=2048)  # with room to think first
_CHOOSE = "`talaria setup` chooses a model and takes a new key."


class _WouldDownload(Refused):
    pass


async def try_model(
    check: str, wanted: ModelSettings, settings: Settings, *, download: bool = False
) -> Finding:
    async def trial() -> Finding:
        async with Http() as http:
            factory = ModelFactory(Home(settings.home), http)

            def served_by(provider: Provider) -> Model:
                if provider == "embedded" and not download:
                    raise _WouldDownload
                named = wanted.model_copy(update={"provider": provider})
                return factory.build(named, settings.keys)

            try:
                model = (
                    served_by(provider)
                    if provider
                    else DetectedModel(wanted.name, settings.keys, served_by)
                )
                async with aclosing(model):
                    return await _called(check, model)
            except _WouldDownload:
                return Finding(
                    check,
                    "skipped",
                    "The built-in engine answers. Trying it may start a download.",
                    "Run `talaria doctor --download` to try it.",
                )

    provider = implied_provider(wanted)
    slow = LOCAL_PATIENCE_SECONDS if provider in (None, "ollama") else 2 * PATIENCE_SECONDS
    return await attempt(check, trial(), _CHOOSE, None if download else slow)


async def _called(check: str, model: Model) -> Finding:
    answer = (await model.complete(_REQUEST, lambda text: None)).message
    info = await model.describe()  # after the call, which may have taught the client something
    detail = f"{model.status()}. It answers, with a window of {info.context_tokens:,} tokens"
    if not any(call.name == _TOOL.name for call in answer.calls):
        lack = ", but did not call a tool when asked, so it may not save, search or run anything."
        remedy = f"Use a model that calls tools, or turn that on in its server. {_CHOOSE}"
        return Finding(check, "warning", detail + lack, remedy)
    detail += ", and calls tools."
    if info.context_tokens < SMALL_WINDOW:
        remedy = (
            f"The window is small. Give the server {SMALL_WINDOW:,} tokens or more, "
            "and set model.context_tokens to match."
        )
        return Finding(check, "warning", detail, remedy)
    return Finding(check, "warning" if info.notice else "ok", detail, info.notice)
