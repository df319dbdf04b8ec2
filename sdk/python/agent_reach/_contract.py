"""An executor's JSON Schemas, from its types, and its arguments as those types."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema

from ._executors import ExecutorCall


class Contract:
    def __init__(self, function: Callable[..., Any], is_method: bool) -> None:
        hints = get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())[is_method:]
        self._call_parameters = [
            parameter.name for parameter in parameters if hints.get(parameter.name) is ExecutorCall
        ]
        # The model's fields have names of their own, since pydantic keeps some, such as `schema` and `copy`.
        self._names: dict[str, str] = {}
        fields: dict[str, Any] = {}
        for index, parameter in enumerate(parameters):
            name = parameter.name
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) or name not in hints:
                raise TypeError(f"`{parameter}` of {function.__qualname__} must have a type, and be passable by name.")
            if name not in self._call_parameters:
                default = ... if parameter.default is parameter.empty else parameter.default
                self._names[f"field_{index}"] = name
                fields[f"field_{index}"] = (Annotated[hints[name], Field(alias=name)], default)
        self._arguments = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)
        self._result: TypeAdapter[Any] = TypeAdapter(hints.get("return", Any))

    def parameters(self) -> dict[str, Any]:
        schema: dict[str, Any] = self._arguments.model_json_schema(schema_generator=_Untitled)
        del schema["title"]
        return schema

    def returns(self) -> dict[str, Any]:
        return self._result.json_schema(mode="serialization", schema_generator=_Untitled)

    def bind(self, arguments: bytes, call: ExecutorCall) -> dict[str, Any]:
        checked = self._arguments.model_validate_json(arguments)
        values = {name: getattr(checked, field) for field, name in self._names.items()}
        return values | dict.fromkeys(self._call_parameters, call)

    def dump(self, result: Any) -> bytes:
        # The work is done, so a result that strays from its type is delivered; the gateway adds a note.
        return self._result.dump_json(result, by_alias=True, warnings=False)


class _Untitled(GenerateJsonSchema):
    """A title that repeats its field's name only costs tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False
