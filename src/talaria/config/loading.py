"""Settings from their sources: environment, `.env`, the profile's `config.yaml`, the home's."""

import difflib
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import Any, get_args, get_origin
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ValidationError
from pydantic_settings import EnvSettingsSource

from talaria.config.aliases import expand_aliases, variable_for
from talaria.config.files import BadSettings, plain_key, read_env, read_yaml
from talaria.config.home import DEFAULT_PROFILE, Home
from talaria.config.sections.tools import ToolSettings, with_variables
from talaria.config.settings import Settings

Layer = dict[str, Any]

NAMELESS_ZONE = "local"  # of a host whose /etc/localtime is a copy, not a link
_WITH_VARIABLES = {*ToolSettings.model_fields, "model", "fallback_models", "auxiliary_model"}


class Config:
    """A home's settings. Calling it gives a profile's; with no name, the gateway's own."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.home = Home.from_environment(environ)
        self.environ = environ
        self.warnings: list[str] = []
        self.reload()

    def __call__(self, profile: str = DEFAULT_PROFILE) -> Settings:
        return self._profiles.get(profile) or self._profiles[DEFAULT_PROFILE]

    @property
    def profiles(self) -> list[str]:
        return list(self._profiles)

    def zone(self, profile: str, preferred: str | None = None) -> tzinfo:
        name = preferred or self(profile).timezone
        return ZoneInfo(name) if name else self._host_zone

    def secrets(self) -> set[str]:
        return {secret for settings in self._profiles.values() for secret in settings.secrets()}

    def reload(self) -> None:
        """Read the files again. If they are bad, the settings stay as they were."""
        self.warnings.clear()
        from_file = read_env(self.home.env)
        shared = self._layer(str(self.home.config), read_yaml(self.home.config))
        variables = [
            self._layer(str(self.home.env), _from_variables(from_file)),
            self._layer("the environment", _from_variables(self.environ)),
        ]
        profiles = {}
        for name in self.home.profiles():
            path = self.home.profile(name) / "config.yaml"
            own = self._layer(str(path), read_yaml(path))
            profiles[name] = self._validated(
                [shared, own, *variables], {**from_file, **self.environ}
            )
        for route, name in profiles[DEFAULT_PROFILE].routes.items():
            if name not in profiles:
                remedy = f"run `talaria profile create {name}`"
                raise BadSettings(f"routes: {route} goes to an unknown profile; {remedy}")
        self._profiles = profiles
        self._host_zone = _host_zone()

    def stamp(self) -> list[object]:
        """It differs once one of the files has changed."""
        own = [self.home.profile(name) / "config.yaml" for name in self.home.profiles()]
        paths = [self.home.config, self.home.env, *own]
        return [(path, path.exists() and path.stat().st_mtime_ns) for path in paths]

    def _layer(self, source: str, content: Layer) -> tuple[str, Layer]:
        unknown: list[str] = []
        layer = _known(content, Settings, "", unknown)
        for key in unknown:
            nearest = difflib.get_close_matches(key, list(_keys(Settings)), 1, cutoff=0)[0]
            self.warnings.append(f"Unknown setting {key} in {source}; did you mean {nearest}?")
        return source, layer

    def _validated(self, layers: list[tuple[str, Layer]], variables: Mapping[str, str]) -> Settings:
        merged: Layer = {}
        for _, layer in layers:
            merged = _merged(merged, layer)
        for key in _WITH_VARIABLES & merged.keys():
            try:
                merged[key] = with_variables(merged[key], variables)
            except ValueError as error:
                raise BadSettings(f"Bad setting {key}: {error}") from None
        try:
            return Settings(**_merged(merged, {"home": self.home.root}))
        except ValidationError as error:
            problem = error.errors()[0]
            path = [str(step) for step in problem["loc"]]
            key = ".".join(path)
            sources = [source for source, layer in layers if _holds(layer, path[:2])]
            where = f" in {sources[-1]}" if sources else ""
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "model_type":
                reason = "it is a group of settings; set the keys under it"
            raise BadSettings(f"Bad setting {key} ({variable_for(key)}){where}: {reason}") from None


def _from_variables(variables: Mapping[str, str]) -> Layer:
    given = {name.upper(): value.strip() for name, value in variables.items() if value.strip()}
    if not given:
        return {}
    source = EnvSettingsSource(Settings)
    source.env_vars = {
        name.lower(): value for name, value in (expand_aliases(given) | given).items()
    }
    names = (
        name.removeprefix("talaria_") for name in source.env_vars if name.startswith("talaria_")
    )
    strays = [name for name in names if name.split("__")[0] not in Settings.model_fields]
    return source() | {name.replace("__", "."): "" for name in strays}


def _known(content: Layer, model: type[BaseModel], prefix: str, unknown: list[str]) -> Layer:
    """The keys that the model has, however they were spelled. The others go into `unknown`."""
    layer: Layer = {}
    for written, value in content.items():
        key, _, rest = plain_key(written).partition(".")
        if key not in model.model_fields:
            unknown.append(f"{prefix}{written}")
            continue
        given = {rest: value} if rest else value
        given = _known_within(given, model.model_fields[key].annotation, f"{prefix}{key}.", unknown)
        if given is not None and given != "":
            layer = _merged(layer, {key: given})
    return layer


def _known_within(given: object, annotation: Any, prefix: str, unknown: list[str]) -> object:
    """The same for a section, or for a mapping or list of sections."""
    if isinstance(given, dict) and (section := _section(annotation)):
        return _known(given, section, prefix, unknown)
    if isinstance(given, dict) and get_origin(annotation) is dict:
        inner = get_args(annotation)[1]
        return {n: _known_within(v, inner, f"{prefix}{n}.", unknown) for n, v in given.items()}
    if isinstance(given, list) and get_origin(annotation) is tuple:
        return [_known_within(item, get_args(annotation)[0], prefix, unknown) for item in given]
    return given


def _section(annotation: Any) -> type[BaseModel] | None:
    if get_origin(annotation) in (dict, tuple, list):
        return None
    kinds = (annotation, *get_args(annotation))
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield prefix + name
        if section := _section(field.annotation):
            yield from _keys(section, f"{prefix}{name}.")


def _merged(weaker: Layer, stronger: Layer) -> Layer:
    merged = dict(weaker)
    for key, value in stronger.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both else value
    return merged


def _holds(layer: object, path: list[str]) -> bool:
    if not path or not isinstance(layer, dict):
        return True
    return path[0] in layer and _holds(layer[path[0]], path[1:])


def _host_zone() -> tzinfo:
    from tzlocal import get_localzone

    try:
        return get_localzone()
    except (KeyError, ValueError, OSError):
        return ZoneInfo("UTC")
