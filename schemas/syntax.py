"""The one YAML in which monitor files are read and written: version 1.2, where `NO` and `12:30` are text."""

import io
import re
import unicodedata
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.representer import SafeRepresenter

TAG = "tag:yaml.org,2002:"
# What word processors and web pages put in the place of the characters that YAML needs.
_LOOKALIKES = {
    r"[\u00a0\u2000-\u200a\u202f\u205f\u3000]": " ",
    r"[\u00ad\u200b-\u200f\u2060\ufeff]": "",
    r"[\u2018\u2019]": "'",
    r"[\u201c-\u201e]": '"',
    r"[\u2010-\u2014\u2022\u2212]": "-",
    r"\uff1a": ":",
}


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


def without_lookalikes(text: bytes) -> tuple[bytes, list[str]]:
    """Return the text with plain characters for those that only look like them, and advice for each line."""
    lines, advice = text.removeprefix(b"\xef\xbb\xbf").decode(errors="surrogateescape").split("\n"), []
    for number, line in enumerate(lines):
        for pattern, plain in _LOOKALIKES.items():
            if found := re.search(pattern, re.sub(r"(^| )#.*", "", line)):
                name = unicodedata.name(found[0]).lower()
                remedy = f"type a plain `{plain}`" if plain else "delete it"
                advice.append(f"line {number + 1}, column {found.start() + 1} has a {name}: {remedy}")
                lines[number] = re.sub(pattern, plain, lines[number])
    return "\n".join(lines).encode(errors="surrogateescape") if advice else text, advice


def inline(value: object) -> str:
    """Write a value as YAML on one line."""
    text = io.StringIO()
    syntax().dump({"value": value}, text)
    return text.getvalue().strip().removeprefix("{value: ").removesuffix("}")
