"""The operations of an OpenAPI description, with shared parameters and replies put in."""

from collections.abc import Iterator
from dataclasses import dataclass

from .shapes import Json, resolve

# The schema for each media type.
Content = dict[str, Json | bool]


@dataclass(frozen=True)
class Route:
    name: str
    summary: str
    is_open: bool
    parameters: list[Json]
    body: Content
    replies: dict[str, Content]


def schema_of(parameter: Json) -> Json:
    """A parameter that holds JSON has its schema under its one media type."""
    holder = next(iter(parameter["content"].values())) if "content" in parameter else parameter
    schema: Json = holder["schema"]
    return schema


def routes(description: Json) -> Iterator[Route]:
    def whole(part: Json) -> Json:
        return resolve(part["$ref"], description) if "$ref" in part else part

    def content(part: Json) -> Content:
        media = whole(part).get("content", {})
        return {media_type.split(";")[0]: carried.get("schema", True) for media_type, carried in media.items()}

    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            yield Route(
                name=f"{method.upper()} {path}",
                summary=operation["summary"],
                is_open=operation.get("security") == [],
                parameters=[whole(parameter) for parameter in operation.get("parameters", [])],
                body=content(operation.get("requestBody", {})),
                replies={status: content(reply) for status, reply in operation["responses"].items()},
            )
