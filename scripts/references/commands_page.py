"""Every command and flag."""

from collections.abc import Iterator

from .markdown import code, either, link, sentence, table
from .usage import Command, Parameter

_HEAD = ["Argument", "Default", "Meaning"]


def blocks(commands: list[Command]) -> Iterator[str]:
    root, *others = commands
    shared = [parameter for parameter in root.parameters if all(parameter in other.parameters for other in others)]
    yield "# Command reference"
    top = (command for command in others if command.name.count(" ") == 1)
    yield table(["Command", "Purpose"], ([link(one.name, code(one.name)), sentence(one.purpose)] for one in top))
    yield "Every command takes `--help`, and:"
    yield table(_HEAD, map(_row, shared))
    for command in others:
        yield f"{'#' * len(command.name.split())} {command.name}"
        yield sentence(command.purpose)
        yield f"    {command.usage}"
        yield table(_HEAD, (_row(parameter) for parameter in command.parameters if parameter not in shared))


def _row(parameter: Parameter) -> list[str]:
    if any(parameter.words.values()):
        allowed = "".join(f"<br>{code(word)}: {sentence(meaning)}" for word, meaning in parameter.words.items())
    else:
        allowed = f" One of {either(map(code, parameter.words))}." if parameter.words else ""
    default = code(parameter.default) if parameter.default else ""
    return [code(parameter.spelling), default, sentence(parameter.meaning) + allowed]
