"""`config.yaml` and `.env`, read as people really save them and changed without losing the rest."""

import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from dotenv.parser import parse_stream

from talaria.config.home import read_text, write_atomically

MOST_VALUES = 100_000  # in one file, with each alias written out


class BadSettings(Exception):
    """One line that names the setting and its remedy."""


class _Loader(yaml.SafeLoader):
    """Keeps scalars as typed, so that `no`, `010` and `12:30` reach validation unchanged."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._values = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """A few lines of aliases can stand for billions of values."""
        before, alias = self._values, self.check_event(yaml.AliasEvent)
        node = super().compose_node(parent, index)
        self._values += self._sizes.get(node, MOST_VALUES) if alias else 1
        self._sizes[node] = self._values - before
        if self._values > MOST_VALUES:
            problem = f"with its aliases written out, the file has over {MOST_VALUES:,} values"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen: set[str] = set()
        scalars: dict[str, str] = {}  # two spellings of a key may stand together if they agree
        for key, value in node.value:
            text = value.value if isinstance(value, yaml.ScalarNode) else ""
            if str(key.value) in seen or scalars.setdefault(plain_key(key.value), text) != text:
                problem = f"{key.value!r} is set twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def read_yaml(path: Path) -> dict[str, Any]:
    text = _plain_spacing(_read(path))
    try:
        content = yaml.load(text, _Loader)  # noqa: S506 - a SafeLoader
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = '; write * as "*"' if "alias" in (error.context or "") else ""
        raise BadSettings(f"{path}, line {line}: {error.problem}{hint}") from error
    except RecursionError as error:
        raise BadSettings(f"{path} is nested too deeply; close its brackets") from error
    except yaml.YAMLError as error:
        raise BadSettings(f"{path} is not YAML text; save it as UTF-8") from error
    if not isinstance(content, dict | None):
        raise BadSettings(f"{path}, line 1: write each setting as `key: value`")
    return content or {}


def read_env(path: Path) -> dict[str, str]:
    """The variables that have a value, by their names in capitals."""
    variables: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(_read(path))):
        text = binding.original.string
        line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
        if binding.error or (binding.key and binding.value is None):
            raise BadSettings(f"{path}, line {line}: write it as NAME=value, with quotes closed")
        if binding.key and (value := (binding.value or "").strip()):
            name = binding.key.upper()
            if value[0] in "“”‘’„" and value[-1] in "“”‘’" and f'"{value}"' not in text:
                raise BadSettings(
                    f"{path}, line {line}: {name} has curly quotes; use straight ones"
                )
            if variables.setdefault(name, value) != value:
                raise BadSettings(f"{path}, line {line}: {name} is set twice; keep one")
    return variables


def update_env(path: Path, changes: Mapping[str, str | None]) -> None:
    """Set variables, or remove those given as None. Only the file's owner may read it."""
    bindings = parse_stream(io.StringIO(_read(path)))
    kept = "".join(b.original.string for b in bindings if (b.key or "").upper() not in changes)
    lines = [kept.rstrip()] if kept.strip() else []
    lines += [
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in changes.items()
        if value is not None
    ]
    if lines or path.exists():
        write_atomically(path.resolve(), "".join(f"{line}\n" for line in lines).encode())


def update_yaml(path: Path, changes: Mapping[str, object]) -> None:
    """Set dotted keys, or remove those given as None. Comments and order are kept."""
    from ruamel.yaml import YAML

    read_yaml(path)
    editor = YAML()
    editor.preserve_quotes = True
    text = _plain_spacing(_read(path))
    content = editor.load(text)
    comments = "" if content is not None else text
    content = content or {}
    if not [key for key, value in changes.items() if _put(content, key, value)]:
        return
    output = io.StringIO()
    if content:
        editor.dump(content, output)
    heading = "".join(f"{line}\n" for line in comments.splitlines() if line.startswith("#"))
    write_atomically(path.resolve(), (heading + output.getvalue()).encode())


def plain_key(written: object) -> str:
    return str(written).strip().lower().replace("-", "_")


def _put(section: dict[Any, Any], key: str, value: object) -> bool:
    """Change the key where it stands, however it is spelled. Says whether there was any change."""
    changed, wanted = False, plain_key(key)
    first, _, rest = key.partition(".")
    for written in list(section):
        name, inner = plain_key(written), section[written]
        holds_it = wanted.startswith(f"{name}.") and isinstance(inner, dict)
        if name == wanted and value is not None:
            section[written], value, changed = value, None, True
        elif name == wanted:
            del section[written]
            changed = True
        elif holds_it and _put(inner, key[len(name) + 1 :], value):
            value, changed = None, True
            if not inner:
                del section[written]
    if value is None:
        return changed
    section[first] = {} if rest else value
    return not rest or _put(section[first], rest, value)


def _plain_spacing(text: str) -> str:
    """Editors indent with tabs, and text pasted from a page has no-break spaces."""
    spacing = r"(?m)^[ \t\xa0]*(?:-\xa0+)?(?:[\w.-]+[ \xa0]*:[ \t\xa0]+)?"
    return re.sub(spacing, lambda start: start[0].replace("\xa0", " ").expandtabs(2), text)


def _read(path: Path) -> str:
    try:
        return re.sub(r"(?m)^```\w*[ \t]*$", "", read_text(path))  # as copied from a chat or page
    except OSError as error:
        raise BadSettings(f"{path} cannot be read: {error.strerror}") from error
