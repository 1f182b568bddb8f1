"""The one YAML in which monitor files are read and written: version 1.2, where `NO` and `12:30` are text."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.representer import SafeRepresenter

TAG = "tag:yaml.org,2002:"


class _Constructor(SafeConstructor):
    def flatten_mapping(self, node: MappingNode) -> Any:
        """Take keys as they are spelt, since a segment may be called 007. Refuse one that is given twice."""
        seen = set()
        # The pairs that a merge has already put first may be overridden.
        for key, _ in node.value[len(node.merge or ()) :]:
            if isinstance(key, ScalarNode) and key.tag != f"{TAG}merge":
                # The library's own refusal would show both values, and one may hold a password.
                if key.value in seen:
                    raise MarkedYAMLError(
                        problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
                key.tag = f"{TAG}str"
        return super().flatten_mapping(node)


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: Any, value: Any, style: Any = None, anchor: Any = None) -> ScalarNode:
        return super().represent_scalar(tag, value, style if value.isprintable() else '"', anchor)


# Dates stay text, so that a bad one is reported with its key.
_Constructor.add_constructor(f"{TAG}timestamp", lambda _, node: node.value)


def syntax() -> YAML:
    made = YAML(typ="safe", pure=True)
    made.Constructor, made.Representer = _Constructor, _Representer
    made.default_flow_style, made.width, made.sort_base_mapping_type_on_output = True, 10**9, False  # type: ignore[assignment]
    return made


def read(text: bytes, name: str) -> Any:
    # From a stream, errors give a line's number without quoting what it holds.
    stream = io.BytesIO(text)
    stream.name = name
    return syntax().load(stream)


def inline(value: object) -> str:
    """A value as YAML on one line."""
    text = io.StringIO()
    syntax().dump({"value": value}, text)
    return text.getvalue().strip().removeprefix("{value: ").removesuffix("}")
