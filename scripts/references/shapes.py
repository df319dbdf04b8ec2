"""Unfolds a JSON Schema into the places that a document can have."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

Json = dict[str, Any]

# The steps into a list's items, and into a map whose keys the user chooses.
ITEM = "[]"
ENTRY = "*"


@dataclass(frozen=True)
class Place:
    """One form that a value can have, and the way to it: each enclosing form, with the step into it."""

    shape: Json
    way: tuple[tuple[Json, str], ...] = ()

    @property
    def path(self) -> str:
        """Such as `(type=http).operations[].retry.times`."""
        steps = (f"{variant(owner)}{'' if step == ITEM else '.'}{step}" for owner, step in self.way)
        return "".join(steps).removeprefix(".")


def resolve(reference: str, root: Json) -> Json:
    return reduce(lambda part, name: part[name], reference.split("/")[1:], root)


def choices(schema: Json) -> list[Json]:
    """The schemas of which one holds. A value that stands for a list of one counts as that list."""
    # The `if`s of one `allOf` exclude each other, and a `oneOf` that only says what is required offers no form.
    listed = [
        *schema.get("anyOf", []),
        *(part for part in schema.get("oneOf", []) if part.keys() != {"required"}),
        *(part["then"] for part in schema.get("allOf", []) if "if" in part),
    ]
    return [part for part in listed if not any(other.get("items") == part for other in listed)]


def shapes(schema: Json | bool, root: Json) -> list[Json]:
    """Each form of `schema`, with its references and its `allOf` merged in."""
    if isinstance(schema, bool):
        return [{}] if schema else []
    own = {keyword: value for keyword, value in schema.items() if keyword not in ("$ref", "allOf", "anyOf")}
    parts = [part for part in schema.get("allOf", []) if "if" not in part]
    parts += [resolve(schema["$ref"], root)] if "$ref" in schema else []
    chosen = [shape for choice in choices(schema) for shape in shapes(choice, root)] or [{}]
    return [reduce(_merged, forms, own) for forms in product(chosen, *(shapes(part, root) for part in parts))]


def places(schema: Json | bool, root: Json, way: tuple[tuple[Json, str], ...] = ()) -> Iterator[Place]:
    for shape in shapes(schema, root):
        yield Place(shape, way)
        # A schema that holds itself has no end.
        if any(owner == shape for owner, _ in way):
            continue
        inner = shape.get("properties", {}) | {ITEM: shape.get("items"), ENTRY: shape.get("additionalProperties")}
        for step, part in inner.items():
            if part is not None and (step not in (ITEM, ENTRY) or isinstance(part, dict)):
                yield from places(part, root, (*way, (shape, step)))


def words(shape: Json) -> list[Any]:
    """The only values that `shape` allows, if it lists them."""
    listed = [shape["const"]] if "const" in shape else shape.get("enum", [])
    return [word for word in listed if word is not None]


def variant(shape: Json) -> str:
    """What tells a map from the others that can stand in its place, such as `(type=bearer)`."""
    fixed = {key: _constant(shape.get("properties", {}).get(key)) for key in shape.get("required", [])}
    marks = [f"{key}={word}" for key, word in sorted(fixed.items(), reverse=True) if isinstance(word, str)]
    return f"({','.join(marks)})" if marks else ""


def spelled(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _constant(schema: object) -> object:
    if not isinstance(schema, dict):
        return None
    return schema.get("const") or next(filter(None, map(_constant, schema.get("allOf", []))), None)


def _merged(first: Json, second: Json) -> Json:
    merged = second | first
    if "required" in first and "required" in second:
        merged["required"] = first["required"] + second["required"]
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        shared = {key: {"allOf": [ours[key], theirs[key]]} for key in ours if key in theirs}
        merged["properties"] = ours | theirs | shared
    return merged
