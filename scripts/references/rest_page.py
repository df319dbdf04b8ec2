"""Every route, and the types that they take and give."""

from collections.abc import Iterator

from .markdown import code, either, link, sentence, table
from .routes import Content, Route, routes, schema_of
from .shapes import Json, choices, spelled, words

_HEAD = ["Field", "Type", "Meaning"]

# These have a page of their own.
_ELSEWHERE = {"Code": "errors.md#codes", "Status": "errors.md#statuses"}


def blocks(description: Json) -> Iterator[str]:
    components, listed = description["components"], list(routes(description))
    headers = list(components["parameters"].values())
    yield "# REST reference"
    yield f"{description['info']['description']} A gateway serves this description at `/openapi.json`."
    yield f"Callers send `Authorization: Bearer`. {components['securitySchemes']['bearer']['description']}"
    yield "A `*` marks what a request must have, or a reply always has."
    yield table(["Route", "Purpose"], ([link(one.name, code(one.name)), sentence(one.summary)] for one in listed))
    yield "## Headers"
    yield table(["Header", "Meaning"], ([code(header["name"]), header["description"]] for header in headers))
    yield "## Problems"
    for problem in components["responses"].values():
        for media_type, carried in problem["content"].items():
            yield f"{problem['description']} The reply is {code(media_type)}."
            yield table(_HEAD, _fields(carried["schema"]))
    yield "## Routes"
    for route in listed:
        yield from _route(route, headers)
    yield "## Types"
    for name, schema in sorted(components["schemas"].items()):
        if name not in _ELSEWHERE:
            yield f"### {name}"
            yield schema.get("description", "")
            yield table(_HEAD, _fields(schema))
            values = (one for one in choices(schema) or [schema] if words(one))
            yield table(["Value", "Meaning"], ([_type(one), one.get("description", "")] for one in values))


def _route(route: Route, headers: list[Json]) -> Iterator[str]:
    successes = {status: content for status, content in route.replies.items() if status.startswith(("2", "3"))}
    taken = [header for header in headers if header in route.parameters]
    others = " and ".join(code(one["name"]) for one in headers if one not in taken)
    named = "the " + link("Headers", "headers") + (f" except {others}" if others else "")
    facts = [
        route.summary,
        "It needs no key" if route.is_open else "",
        f"It reads {named}" if taken else "",
        f"Body: {_carried(route.body)}" if route.body else "",
        *(f"Reply {status}: {_carried(content)}" for status, content in successes.items()),
    ]
    yield f"### {route.name}"
    yield " ".join(sentence(fact) for fact in facts if fact)
    own = (one for one in route.parameters if one not in headers and one["in"] != "path")
    yield table(
        ["Parameter", "Type", "Meaning"],
        (_row(one["name"], one.get("required", False), schema_of(one), one.get("description")) for one in own),
    )
    yield table(["Body field", *_HEAD[1:]], (row for schema in route.body.values() for row in _fields(schema)))
    replies = (schema for content in successes.values() for schema in content.values())
    yield table(["Reply field", *_HEAD[1:]], (row for schema in replies for row in _fields(schema)))


def _carried(content: Content) -> str:
    kinds = [_type(schema) if kind == "application/json" else code(kind) for kind, schema in content.items()]
    return either(kinds) if kinds else "empty"


def _fields(schema: Json | bool, prefix: str = "") -> Iterator[list[str]]:
    if isinstance(schema, bool):
        return
    for name, field in schema.get("properties", {}).items():
        yield _row(prefix + name, name in schema.get("required", []), field)
        yield from _fields(field, f"{prefix}{name}.")
    if "items" in schema:
        yield from _fields(schema["items"], f"{prefix.removesuffix('.')}[].")


def _row(name: str, is_required: bool, schema: Json | bool, meaning: str | None = None) -> list[str]:
    own = "" if isinstance(schema, bool) else schema.get("description", "")
    return [code(name) + (" \\*" if is_required else ""), _type(schema), meaning or own]


def _type(schema: Json | bool) -> str:
    if isinstance(schema, bool):
        return "any"
    if "$ref" in schema:
        name = schema["$ref"].rsplit("/", 1)[1]
        return f"[{name}]({_ELSEWHERE[name]})" if name in _ELSEWHERE else link(name)
    if words(schema):
        return either(code(spelled(word)) for word in words(schema))
    if choices(schema):
        return either(map(_type, choices(schema)))
    types = schema.get("type", "any")
    named = {"array": f"list of {_type(schema.get('items', True))}"}
    named |= {"string": schema["format"]} if "format" in schema else {}
    return either(named.get(one, one) for one in ([types] if isinstance(types, str) else types))
