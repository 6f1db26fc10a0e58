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


class BadSettings(Exception):
    """One line that names the setting and its remedy."""


class _Loader(yaml.SafeLoader):
    """Keeps scalars as typed, so that `no`, `010` and `12:30` reach validation unchanged."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen: set[str] = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value!r} is set twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag in ("bool", "int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def read_yaml(path: Path) -> dict[str, Any]:
    text = re.sub(r"(?m)^[ \t]+", lambda indent: indent[0].expandtabs(2), _read(path))
    try:
        content = yaml.load(text, _Loader)  # noqa: S506 - a SafeLoader
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = '; write * as "*"' if "alias" in (error.context or "") else ""
        raise BadSettings(f"{path}, line {line}: {error.problem}{hint}") from error
    except (yaml.YAMLError, RecursionError) as error:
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
    write_atomically(path, "".join(f"{line}\n" for line in lines).encode())


def update_yaml(path: Path, changes: Mapping[str, object]) -> None:
    """Set dotted keys, or remove those given as None. Comments and order are kept."""
    from ruamel.yaml import YAML

    read_yaml(path)
    editor = YAML()
    editor.preserve_quotes = True
    text = _read(path).expandtabs(2)
    content = editor.load(text)
    comments = "" if content is not None else text
    content = content or {}
    for key, value in changes.items():
        *parents, last = key.split(".")
        content.pop(key, None)
        section = content
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        if value is None:
            section.pop(last, None)
        else:
            section[last] = value
    output = io.StringIO()
    editor.dump(content, output)
    heading = "".join(f"{line}\n" for line in comments.splitlines() if line.startswith("#"))
    write_atomically(path, (heading + output.getvalue()).encode())


def _read(path: Path) -> str:
    try:
        return read_text(path)
    except OSError as error:
        raise BadSettings(f"{path} cannot be read: {error.strerror}") from error
