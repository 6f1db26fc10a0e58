"""`talaria completion`: scripts made from the parsers and the command registry."""

import argparse
import shlex
import tempfile
from collections import defaultdict

from talaria.config.loading import Config
from talaria.gateway.app import App
from talaria.gateway.cli.main import COMMANDS, command_parser

Tree = dict[str, dict[str, str]]
"""What may follow, with its summary, by the words so far: `talaria`, `talaria memory`..."""

# Each script follows the words that the tree knows, and so passes over options and their values.
_BASH = """\
_talaria_words() {{
    case $1 in
{cases}
        *) return 1 ;;
    esac
}}

_talaria() {{
    local at=talaria word previous=
    for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
        if [[ $previous != -p && $previous != --profile ]]; then
            _talaria_words "$at $word" >/dev/null && at="$at $word"
        fi
        previous=$word
    done
    local current=${{COMP_WORDS[COMP_CWORD]}} words=$(_talaria_words "$at")
    if [[ $previous == -p || $previous == --profile ]]; then
        words=$(echo default; command ls "${{TALARIA_HOME:-$HOME/.talaria}}/profiles" 2>/dev/null)
    fi
    COMPREPLY=()
    for word in $words; do
        [[ $word == "$current"* && ($word != -* || $current == -*) ]] && COMPREPLY+=("$word")
    done
    return 0
}}

complete -o default -F _talaria talaria
"""
_ZSH = """\
#compdef talaria

_talaria_words() {{
    case $1 in
{cases}
        *) return 1 ;;
    esac
}}

_talaria() {{
    local at=talaria word previous=
    local -a reply
    for word in ${{words[2,CURRENT-1]}}; do
        [[ $previous != (-p|--profile) ]] && _talaria_words "$at $word" && at="$at $word"
        previous=$word
    done
    _talaria_words $at
    if [[ $previous == (-p|--profile) ]]; then
        reply=(default ${{TALARIA_HOME:-$HOME/.talaria}}/profiles/*(N/:t))
    elif [[ $PREFIX != -* ]]; then
        reply=(${{reply:#-*}})
    fi
    _describe talaria reply || _files
}}

if [[ $funcstack[1] == _talaria ]]; then _talaria; else compdef _talaria talaria; fi
"""
_FISH = """\
function __talaria_at
    set -l known {known}
    set -l at talaria
    set -l previous ''
    for word in (commandline -opc)[2..-1]
        if not contains -- $previous -p --profile; and contains -- "$at $word" $known
            set at "$at $word"
        end
        set previous $word
    end
    test "$at" = $argv[1]
end

{rules}
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=tuple(_SHELLS))
    parser.epilog = (
        "examples:\n"
        "  talaria completion bash > ~/.local/share/bash-completion/completions/talaria\n"
        "  talaria completion zsh > ~/.zfunc/_talaria    # a folder in $fpath\n"
        "  talaria completion fish > ~/.config/fish/completions/talaria.fish"
    )


async def run(args: argparse.Namespace) -> None:
    print(_SHELLS[args.shell](await _tree()), end="")


async def _tree() -> Tree:
    tree: Tree = defaultdict(dict)
    tree["talaria"] = {"--help": "list the commands", "--profile": "which assistant"}
    # A home of its own, so that neither the user's settings nor their database matter.
    with tempfile.TemporaryDirectory() as folder:
        async with App.open(Config({"TALARIA_HOME": folder}), sweep=False) as app:
            registry = app.commands
    for name, (_, summary) in COMMANDS.items():
        tree["talaria"][name] = summary
        parser = command_parser(name)
        _add_parser(tree, f"talaria {name}", parser)
        if any(action.dest == "words" for action in parser._actions):
            for command in registry.family(name):
                if word := command.name.partition(" ")[2]:
                    tree[f"talaria {name}"][word] = command.summary
    for path in list(tree):
        options = {word: text for word, text in tree[path].items() if word.startswith("-")}
        for word in tree[path].keys() - options.keys():
            tree.setdefault(f"{path} {word}", options)
    return dict(sorted(tree.items()))


def _add_parser(tree: Tree, path: str, parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:  # argparse has no public way to list them
        if action.help == argparse.SUPPRESS:
            continue
        for option in action.option_strings:
            if option.startswith("--"):
                tree[path][option] = action.help or ""
        if not action.option_strings:
            tree[path] |= dict.fromkeys(map(str, action.choices or ()), "")
        if isinstance(action, argparse._SubParsersAction):
            for word, inner in action.choices.items():
                _add_parser(tree, f"{path} {word}", inner)


def _bash(tree: Tree) -> str:
    cases = (
        f"        {shlex.quote(path)}) echo {shlex.quote(' '.join(words))} ;;"
        for path, words in tree.items()
    )
    return _BASH.format(cases="\n".join(cases))


def _zsh(tree: Tree) -> str:
    cases = []
    for path, words in tree.items():
        described = shlex.join(f"{word}:{text}".rstrip(":") for word, text in words.items())
        cases.append(f"        {shlex.quote(path)}) reply=({described}) ;;")
    return _ZSH.format(cases="\n".join(cases))


def _fish(tree: Tree) -> str:
    rules = []
    for path, words in tree.items():
        for word, text in words.items():
            what = ["-l", word[2:]] if word.startswith("--") else ["-f", "-a", word]
            condition = f'__talaria_at "{path}"'
            rules.append(
                shlex.join(["complete", "-c", "talaria", "-n", condition, *what, "-d", text])
            )
    return _FISH.format(known=shlex.join(tree), rules="\n".join(rules))


_SHELLS = {"bash": _bash, "zsh": _zsh, "fish": _fish}
