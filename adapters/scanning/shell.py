"""The simple commands of a shell script, read without running it. A variable that it does not set stays a ${NAME}."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from watchbill.core.config.env_file import names_a_server
from watchbill.core.config.problems import Problem
from watchbill.core.config.variables import expand

MAX_NESTING = 4
MAX_VALUE = 10_000

_BRACED = r"\$\{(?:[^{}]|\{[^{}]*\})*+\}"
_PIECE = rf"""'[^']*+'|"(?:\\.|[^"\\])*+"|{_BRACED}|\$\((?:[^()]|\([^()]*\))*+\)|`[^`]*+`|\$\w+|\\.|[^\s;&|<>()]"""
_TOKEN = re.compile(
    rf"#[^\n]*|\d?[<>]+&?[ ]*[^\s;&|]*|&>+[ ]*\S*|(?P<end>&&|[;&|()\n])|(?P<word>(?:{_PIECE})++)", re.DOTALL
)
_VARIABLE = re.compile(rf"\\[$\"\\]|{_BRACED}|\$[A-Za-z_]\w*|\$[@*]")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"""<<-?[ ]*["']?(\w+)["']?(?P<rest>.*)(?:\n.*){0,500}?\n\s*\1$""", re.MULTILINE)
_ARRAY = re.compile(r"\b(\w+)=\(([^()]*)\)")
_KEYWORDS = {"if", "then", "else", "elif", "do", "while", "until", "{", "!", "exec", "local", "readonly", "declare"}
_ONLY_MENTION = {"echo", "printf", "grep", "pgrep", "pkill", "killall", "kill", "log", "logger", "alias", "git", "sed"}


@dataclass(frozen=True)
class Command:
    where: str  # the file that starts it, for messages
    name: str = ""  # of its service or program
    words: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    folder: str = ""
    copies: int | None = 1  # None if there may be several, and the file does not say how many
    # Commands of one deployment run side by side. The same queues in another are a second way to start the same thing.
    deployment: str = ""


def now(word: str) -> str | None:
    """The word with its variables as they are set here. None if one of them is not."""
    unset: list[Problem] = []
    value: str = expand(word, unset)
    return None if unset else value


def commands(script: str, outer: Command, known: Mapping[str, str] | None = None, depth: int = 0) -> Iterator[Command]:
    """Those inside `sh -c "..."` and the like too. `known` are variables that need not be passed on."""
    local, env, folder, loops = dict(known or {}), dict(outer.env), outer.folder, 0
    for number, (written, background) in enumerate(_statements(script)):
        variables = local | {name: _passed(name, value) for name, value in env.items()}
        words = [word for each in written for word in _words(each, variables)]
        while words and words[0] in _KEYWORDS:
            del words[0]
        head = words[0] if words else ""
        loops += (head == "for") - (head == "done" and loops > 0)
        assigned = {found[1]: found[2] for word in words if (found := _ASSIGNMENT.fullmatch(word))}
        if head == "export":
            env |= {name: local[name] for name in words[1:] if name in local} | assigned
        elif len(assigned) == len(words):
            local |= assigned
            env |= {name: value for name, value in assigned.items() if name in env}
        elif head == "cd":
            folder = str(PurePosixPath(folder, words[-1]))
        elif head == ":":
            local |= dict(re.findall(r"\$\{(\w+):?=([^{}]*)\}", " ".join(written).replace('"', "")))
        elif PurePosixPath(head).name not in _ONLY_MENTION:
            deployment = outer.deployment or (outer.where if background else f"{outer.where}:{number}")
            copies = None if loops else outer.copies
            command = Command(outer.where, outer.name, tuple(words), env | assigned, folder, copies, deployment)
            yield command
            for word in words if depth < MAX_NESTING else ():
                if " " in word and not (_ASSIGNMENT.fullmatch(word) and word.count(" ") < 2):
                    yield from commands(word, command, local, depth + 1)


def _passed(name: str, value: str) -> str:
    """An address stays a variable, since it differs from one host to the next."""
    return f"${{{name}:-{value}}}" if names_a_server(name, value) and "${" not in value else value


def _statements(script: str) -> Iterator[tuple[list[str], bool]]:
    """The words of each, still quoted, and whether it is put in the background."""
    words: list[str] = []
    script = _HERE_DOCUMENT.sub(r"\g<rest>", re.sub(r"\\\r?\n", "", script))
    # An array is read as text that is split again where it is used.
    script = _ARRAY.sub(lambda found: f'{found[1]}="{" ".join(found[2].replace(chr(34), "").split())}"', script)
    for token in _TOKEN.finditer(re.sub(r'"?\$\{(\w+)\[[@*]\]\}"?', r"${\1}", script) + "\n"):
        if token["word"]:
            words.append(token["word"])
        elif token["end"] and words:
            yield words, token["end"] == "&"
            words = []


def _words(written: str, variables: Mapping[str, str]) -> list[str]:
    words = [""]
    for piece in re.findall(_PIECE, written, re.DOTALL):
        if len(piece) > 1 and piece[0] in "'\"":
            words[-1] += piece[1:-1] if piece[0] == "'" else _substituted(piece[1:-1], variables)
        elif piece[0] == "\\":
            words[-1] += piece[1:]
        else:
            value = _substituted(piece, variables)
            here = now(value)
            splits = here is not None and here.split() != [here] and not piece.startswith(("$(", "`"))
            first, *rest = re.split(r"\s+", here or "") if splits and not _ASSIGNMENT.match(written) else [value]
            words[-1:] = [words[-1] + first, *rest]
    return [word for word in words if word not in ("", "$@", "$*")]


def _substituted(text: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if found[0][0] == "\\":
            return found[0][1]
        if not (parts := re.fullmatch(r"\$\{?(\w+)(?::?([-=?])(.*))?\}?(?<=[\w}])", found[0], re.DOTALL)):
            return found[0]
        name, default = parts[1], (parts[3] or "").removesuffix("}").replace('"', "")
        if name in variables:
            return variables[name]
        if parts[2] not in ("-", "="):
            return f"${{{name}}}"
        default = _substituted(default, variables) if default.count("$") < MAX_NESTING else ""
        return default if name.isdigit() else f"${{{name}:-{default}}}"

    return _VARIABLE.sub(value, text)[:MAX_VALUE]
