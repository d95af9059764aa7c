"""XML as columns, from which tables select by path.

What no table asks for is marked in the path counts, so the marks cannot fall out of date.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqmill.biosample.arrays import SEPARATOR, flags, joined, pick
from seqmill.biosample.splitter import Piece, Source
from seqmill.biosample.trees import Level, flatten

TEXT = "#text"


class Nodes:
    """All elements of some records, numbered by depth and then in document order: the records come first."""

    def __init__(self, source: Source, pieces: Iterable[Piece]) -> None:
        self.source = source
        by_depth = [list(filter(None, depth)) for depth in zip_longest(*(flatten(source, each) for each in pieces))]
        sizes = [sum(len(level.tags) for level in depth) for depth in by_depth]
        self.count = sizes[0] if sizes else 0
        self.asked: set[tuple[str, str | None]] = set()
        if not self.count:
            return
        whole = Level(*map(pa.concat_arrays, zip(*(level for depth in by_depth for level in depth), strict=True)))
        numbers = np.arange(len(whole.tags), dtype=np.int32)
        self.texts, self.values = whole.texts, whole.values
        self.parent = np.concatenate([numbers[: self.count], np.repeat(numbers, whole.child_counts.to_numpy())])
        self.owner = np.repeat(numbers, whole.key_counts.to_numpy())
        keys, tags = whole.keys.dictionary_encode(), whole.tags.dictionary_encode()
        self.key, self.key_names = keys.indices.to_numpy(), keys.dictionary.to_pylist()
        self._trace_paths(tags.indices.to_numpy(), tags.dictionary.to_pylist(), sizes)

    def _trace_paths(self, tags: np.ndarray, tag_names: list[str], sizes: list[int]) -> None:
        self.path_names = [self.source.record_tag]
        self.path, self.record = np.zeros(len(tags), np.int64), np.arange(len(tags))
        ends = np.cumsum(sizes)
        for level in map(slice, ends[:-1], ends[1:]):
            parents = self.parent[level]
            steps = pa.array(self.path[parents] * len(tag_names) + tags[level]).dictionary_encode()
            self.path[level] = len(self.path_names) + steps.indices.to_numpy()
            self.record[level] = self.record[parents]
            for parent, tag in (divmod(step, len(tag_names)) for step in steps.dictionary.to_pylist()):
                self.path_names.append(f"{self.path_names[parent]}/{tag_names[tag]}")

    @property
    def records(self) -> "Selection":
        return Selection(self, self.source.record_tag, np.arange(self.count))

    def path_counts(self) -> list[dict[str, Any]]:
        """A row for each path, its text and each of its XML attributes."""
        has_text = flags(pc.and_(pc.not_equal(self.texts, ""), pc.invert(pc.utf8_is_space(self.texts))))
        counts: dict[tuple[str, str | None], int] = {}
        for item, paths in ((None, self.path), (TEXT, self.path[has_text])):
            counts |= {(self.path_names[at], item): int(n) for at, n in enumerate(np.bincount(paths)) if n}
        pairs = pc.value_counts(self.path[self.owner] * len(self.key_names) + self.key)
        for pair in pairs.to_pylist():
            path, key = divmod(pair["values"], len(self.key_names))
            counts[self.path_names[path], f"@{self.key_names[key]}"] = pair["counts"]
        reached = {path.rsplit("/", up)[0] for path, _ in self.asked for up in range(path.count("/") + 1)}
        return [
            {"path": path, "item": item, "count": n, "loaded": (path, item) in self.asked if item else path in reached}
            for (path, item), n in counts.items()
        ]


@dataclass(frozen=True)
class Selection:
    """Elements on one path, in document order."""

    nodes: Nodes
    path: str
    at: np.ndarray

    def __truediv__(self, below: str) -> "Selection":
        """All elements on the path `below` this one."""
        path, names = f"{self.path}/{below}", self.nodes.path_names
        at = np.flatnonzero(self.nodes.path == names.index(path)) if path in names else self.at[:0]
        return Selection(self.nodes, path, at)

    def __len__(self) -> int:
        return len(self.at)

    def __getitem__(self, item: str) -> pa.Array:
        """Each element's `#text` or `@attribute`."""
        nodes = self.nodes
        nodes.asked.add((self.path, item))
        if item == TEXT:
            return nodes.texts.take(self.at)
        if not len(self) or item[1:] not in nodes.key_names:
            return pa.nulls(len(self), pa.string())
        first, last = np.searchsorted(nodes.owner, np.array([self.at[0], self.at[-1] + 1], nodes.owner.dtype))
        found = first + np.flatnonzero(nodes.key[first:last] == nodes.key_names.index(item[1:]))
        slots = np.full(self.at[-1] + 1 - self.at[0], -1)
        slots[nodes.owner[found] - self.at[0]] = found
        return pick(nodes.values, slots[self.at - self.at[0]])

    @property
    def record(self) -> np.ndarray:
        return self.nodes.record[self.at]

    def where(self, item: str, value: str) -> "Selection":
        return Selection(self.nodes, self.path, self.at[flags(pc.equal(self[item], value))])

    def within(self, ancestors: "Selection") -> np.ndarray:
        """For each element, the place of its ancestor among `ancestors`, which are all those on their path."""
        at = self.at
        for _ in range(self.path.count("/") - ancestors.path.count("/")):
            at = self.nodes.parent[at]
        return np.searchsorted(ancestors.at, at)

    def per_record(self, item: str | pa.Array = TEXT) -> pa.Array:
        """One text for each record: several are joined by `|||`."""
        return joined(self.record, self[item] if isinstance(item, str) else item, self.nodes.count)

    def each(self, below: str, separator: str = SEPARATOR) -> pa.Array:
        """For each element, the text on the path below it."""
        found = self / below
        return joined(found.within(self), found[TEXT], len(self), separator)
