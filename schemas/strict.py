"""The base of every part of the monitor file."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    GetPydanticSchema,
    model_validator,
)

KEYS_NAMED = 3


class Strict(BaseModel):
    """An immutable model that answers an unknown key with the nearest known one."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        validate_by_name=True,
        serialize_by_alias=True,
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,
    )

    shorthand: ClassVar[dict[str, Any] | None] = None
    """The JSON Schema of what may stand in place of the keys."""

    @classmethod
    def __get_pydantic_json_schema__(cls, core: Any, handler: GetJsonSchemaHandler, /) -> dict[str, Any]:
        schema = handler(core)
        if cls.shorthand is not None and "anyOf" not in (keys := handler.resolve_ref_schema(schema)):
            either = [cls.shorthand, dict(keys)]
            keys.clear()
            keys["anyOf"] = either
        return schema

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, cls):
            return data
        fields = cls.model_fields
        known = [field.alias or name for name, field in fields.items()]
        if not isinstance(data, Mapping):
            raise ValueError(f"give keys, as in {{KEY: VALUE}}, such as {', '.join(known[:KEYS_NAMED])}")
        for key in data:
            if key not in known and key not in fields:
                (nearest,) = get_close_matches(str(key).lower(), known, n=1, cutoff=0)
                raise ValueError(f"unknown key `{key}`; the nearest known key is `{nearest}`")
        blank = [key for key, value in data.items() if value is None and key in fields]
        if needed := [f"`{key}`" for key in blank if fields[key].default is not None]:
            raise ValueError(f"fill in {', '.join(needed)}")
        return data


def listed(value: Any) -> Any:
    """Let one item stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def _item_or_list(core: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
    schema = handler(core)
    return {"anyOf": [schema["items"], schema]}


T = TypeVar("T")
OneOrMore = Annotated[
    tuple[T, ...], BeforeValidator(listed), GetPydanticSchema(get_pydantic_json_schema=_item_or_list)
]
