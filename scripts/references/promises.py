"""The snapshots that hold later releases to this one. Each line is one thing that users may rely on."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from .routes import Route, routes, schema_of
from .shapes import Json, places, spelled, words
from .surface import ROOT, Surface
from .usage import Command

FOLDER = ROOT / "tests/promises"


def current(surface: Surface) -> dict[Path, set[str]]:
    """What each snapshot would hold if it were taken now."""
    return {
        FOLDER / "rest.txt": {line for route in routes(surface.openapi) for line in _of_route(route, surface.openapi)},
        FOLDER / "commands.txt": {line for command in surface.commands for line in _of_command(command)},
        FOLDER / "settings.txt": {
            line for kind, schema in surface.schemas.items() for line in _of_schema(kind, schema, schema)
        },
    }


def promised(snapshot: Path) -> set[str]:
    return set(snapshot.read_text(encoding="utf-8").splitlines()) if snapshot.exists() else set()


def broken(snapshot: Path, lines: set[str]) -> list[str]:
    return sorted(promised(snapshot) - lines)


def extend(snapshot: Path, lines: Iterable[str]) -> None:
    """Never drops a line, so that a promise can only be withdrawn by an edit that a review sees."""
    snapshot.write_text("".join(f"{line}\n" for line in sorted({*promised(snapshot), *lines})), encoding="utf-8")


def _of_schema(subject: str, schema: Json | bool, root: Json, *, is_reply: bool = False) -> Iterator[str]:
    for place in places(schema, root):
        named = f"{subject} {place.path}".rstrip()
        yield named
        yield from (f"{named} = {spelled(word)}" for word in words(place.shape))
        if is_reply and place.way and place.way[-1][1] in place.way[-1][0].get("required", []):
            yield f"{named} is always there"


def _of_route(route: Route, description: Json) -> Iterator[str]:
    yield route.name
    for parameter in route.parameters:
        yield from _of_schema(f"{route.name} {parameter['in']} {parameter['name']}", schema_of(parameter), description)
    for media_type, schema in route.body.items():
        yield from _of_schema(f"{route.name} takes {media_type}", schema, description)
    for status, content in route.replies.items():
        yield f"{route.name} {status}"
        for media_type, schema in content.items():
            yield from _of_schema(f"{route.name} {status} {media_type}", schema, description, is_reply=True)


def _of_command(command: Command) -> Iterator[str]:
    yield command.name
    positions = iter(range(1, len(command.parameters) + 1))
    for parameter in command.parameters:
        # The word that stands for a positional argument is no part of a command line, so it may change.
        for name in parameter.flags or [f"argument {next(positions)}"]:
            yield f"{command.name} {name}"
            yield from (f"{command.name} {name} = {word}" for word in parameter.words)
