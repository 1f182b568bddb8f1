"""Changing one setting in a monitor file's text, so that all the rest stays as its author wrote it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import events

from flrwatch.schemas.syntax import inline, syntax

Edit = tuple[int, int, str]
"""Where a part of the text starts and ends, and what takes its place."""


@dataclass
class _Node:
    """A value's place in the text. Unlike the library's nodes, an alias has a place of its own."""

    event: Any
    start: int
    end: int
    children: list["_Node"] = field(default_factory=list)

    @property
    def pairs(self) -> dict[str, "_Node"]:
        if not isinstance(self.event, events.MappingStartEvent):
            return {}
        keys = (getattr(key.event, "value", "") for key in self.children[::2])
        return dict(zip(keys, self.children[1::2], strict=True))

    def leaves(self) -> Iterator["_Node"]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()


def with_settings(text: str, key: str, values: Mapping[int, Any]) -> str:
    """Return the text with `key` set anew in the monitors at these places in the list. Comments are kept."""
    stream = syntax().parse(text)
    root = _node(next(event for event in stream if isinstance(event, events.NodeEvent)), stream)
    monitors = root.pairs.get("monitors", root).children
    edits = [
        edit
        for place, monitor in enumerate(monitors)
        if place in values and monitor.pairs
        for edit in _update(text, monitor, {key: values[place]})
    ]
    for start, end, new in sorted(edits, reverse=True):
        text = text[:start] + (new.replace("\n", "\r\n") if "\r\n" in text else new) + text[end:]
    return text


def _node(event: Any, stream: Iterator[Any]) -> _Node:
    node = _Node(event, event.start_mark.index, event.end_mark.index)
    if isinstance(event, events.CollectionStartEvent):
        while not isinstance(inner := next(stream), events.CollectionEndEvent):
            node.children.append(_node(inner, stream))
        node.end = inner.end_mark.index if event.flow_style else node.children[-1].end
    return node


def _update(text: str, mapping: _Node, values: Mapping[str, Any]) -> Iterator[Edit]:
    old, column = mapping.pairs, mapping.children[0].event.start_mark.column
    for key in values.keys() & old.keys():
        node, value = old[key], values[key]
        if isinstance(value, Mapping) and node.pairs and node.pairs.keys() <= value.keys():
            yield from _update(text, node, value)
        elif getattr(node.event, "value", None) != str(value):
            yield _replacement(text, node, value, column)
    added = [inline({key: value})[1:-1] for key, value in values.items() if key not in old]
    end = mapping.children[-1].end
    if mapping.event.flow_style:
        yield end, end, "".join(f", {pair}" for pair in added)
    else:
        # A block of text ends after its last line break, and any other value before it.
        end = len(text[:end].rstrip())
        end += len(re.split(r"[\r\n]", text[end:], maxsplit=1)[0])
        yield end, end, "".join(f"\n{' ' * column}{pair}" for pair in added)


def _replacement(text: str, node: _Node, value: Any, column: int) -> Edit:
    is_anchored = node.event.anchor and not isinstance(node.event, events.AliasEvent)
    edges = [node.start, *(at for leaf in node.leaves() for at in (leaf.start, leaf.end)), node.end]
    between = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    indent = "\n" + " " * (column + 2)
    comments = "".join(found + indent for gap in between for found in re.findall(r"#[^\r\n]*", gap))
    anchor = f"&{node.event.anchor} " if is_anchored else ""
    return node.start, node.end, anchor + comments + inline(value)
