"""Every key of the three kinds of YAML file. A definition with a `title` is explained once, and linked to."""

from collections.abc import Iterator

from .markdown import code, either, link, series, table
from .shapes import ITEM, Json, choices, resolve, spelled, variant, words

_HEAD = ["Key", "Value", "Default", "Meaning"]
_TYPES = {"string": "text", "integer": "whole number", "number": "number", "boolean": "boolean", "object": "map"}

# The readers' own bound on a count, which is no news.
_ANY_COUNT = 100_000_000


def blocks(schemas: dict[str, Json]) -> Iterator[str]:
    yield "# Settings reference"
    yield (
        "A `*` after a key marks it as required, and `NAME` is a key that you choose. A single value stands for a "
        "list of one, and an empty value for an empty list or map. An unknown key is an error, but for a top-level "
        "one that starts with `x-`."
    )
    yield " · ".join([*(link(code(root["title"])) for root in schemas.values()), link("Values")])
    values: dict[str, tuple[Json, Json]] = {}
    for root in schemas.values():
        yield f"## {code(root['title'])}"
        yield root["description"]
        yield table(_HEAD, _rows({**root, "allOf": []}, root, ""))
        titled = [definition for definition in root["definitions"].values() if "title" in definition]
        for definition in filter(_is_part, titled):
            yield from _section(definition, root)
        for definition in titled:
            if "allOf" in definition:
                yield from _receptor_type(definition, root)
            elif not _is_part(definition):
                values[definition["title"]] = definition, root
    yield "## Values"
    for title in sorted(values, key=str.lower):
        yield from _section(*values[title])


def _is_part(definition: Json) -> bool:
    """Whether it holds keys that several types of receptor share."""
    return "title" in definition and "properties" in definition and "type" not in definition


def _section(definition: Json, root: Json) -> Iterator[str]:
    yield f"### {definition['title'][0].upper()}{definition['title'][1:]}"
    yield definition.get("description", "")
    if not all(map(variant, choices(definition) or [{}])):
        yield table(_HEAD, _rows(definition, root, ""))
        return
    # Forms that a `type` tells apart share keys with other meanings, so each gets its own table.
    for choice in choices(definition):
        yield table(_HEAD, _rows(choice, root, ""))


def _receptor_type(definition: Json, root: Json) -> Iterator[str]:
    def parts(owner: Json) -> str:
        return series((link(resolve(part["$ref"], root)["title"]) for part in owner["allOf"]), "and")

    keys = definition["properties"]
    operation = resolve(choices(keys["operations"])[0]["items"]["$ref"], root)
    inherited = [code(key) for key in definition["required"] if key not in keys]
    yield f"### {definition['title']}"
    yield (
        f"{keys['type']['description']} "
        + (f"It needs {', '.join(inherited)}. " if inherited else "")
        + f"It takes the {parts(definition)}. An operation takes the {parts(operation)}."
    )
    own = {key: schema for key, schema in keys.items() if key != "type"}
    yield table(_HEAD, _rows({**definition, "properties": own}, root, ""))


def _rows(schema: Json, root: Json, path: str) -> Iterator[list[str]]:
    """Those of the keys within `schema`, as far as they have no section of their own."""
    if "$ref" in schema:
        target = resolve(schema["$ref"], root)
        yield from () if "title" in target else _rows(target, root, path)
    for choice in choices(schema):
        yield from _rows(choice, root, path)
    for step, inner in ((ITEM, schema.get("items")), (".NAME", schema.get("additionalProperties"))):
        if isinstance(inner, dict):
            yield from _rows(inner, root, path + step)
    for key, inner in schema.get("properties", {}).items():
        if "description" in inner:
            name = f"{path}.{key}".removeprefix(ITEM).removeprefix(".")
            mark = " \\*" if key in schema.get("required", []) else ""
            default = code(spelled(inner["default"])) if "default" in inner else ""
            yield [code(name) + mark, _value(inner, root), default, inner["description"]]
            yield from _rows(inner, root, name)


def _value(schema: Json, root: Json) -> str:
    return either(_forms(schema, root))


def _forms(schema: Json, root: Json) -> list[str]:
    if "$ref" in schema:
        target = resolve(schema["$ref"], root)
        return [link(target["title"])] if "title" in target else _forms(target, root)
    if words(schema):
        return [code(spelled(word)) for word in words(schema)]
    if choices(schema):
        return [form for choice in choices(schema) for form in _forms(choice, root)]
    types = schema.get("type", [])
    if "array" in types:
        return [f"list of {_value(schema.get('items', {}), root)}"]
    if isinstance(entry := schema.get("additionalProperties"), dict):
        return ["map" if _forms(entry, root) == ["map"] else f"map of {_value(entry, root)}"]
    return [_TYPES[one] + _bounds(schema) for one in _TYPES if one in types] or ["any"]


def _bounds(schema: Json) -> str:
    least = f" from {schema['minimum']}" if "minimum" in schema else ""
    return least + (f" to {schema['maximum']}" if schema.get("maximum", _ANY_COUNT) != _ANY_COUNT else "")
