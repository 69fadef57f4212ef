"""A compiled trie of tokens, as a hash table from a node and a character to the next node."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tokenembed.jit import compiled, helper
from tokenembed.text.characters import character_at
from tokenembed.text.piece_table import HASH_MULTIPLIER
from tokenembed.text.scanner import as_pieces

ROOT = -1
NO_NODE = -2


class Trie(NamedTuple):
    """A node is the number of its slot."""

    edges: np.ndarray  # The parent and the character that lead to each node, or 0 in a free slot.
    ids: np.ndarray  # Of the token that ends at each node, or -1.
    has_children: np.ndarray


def build_trie(ids: Mapping[str, int]) -> Trie:
    slots = 2 << sum(map(len, ids)).bit_length()
    trie = Trie(np.zeros(slots, np.int64), np.full(slots, -1, np.int32), np.zeros(slots, np.bool_))
    tokens = as_pieces([token.encode() for token in ids])
    _insert(*tokens, np.fromiter(ids.values(), np.int32), trie)
    return trie


@helper
def _slot(trie: Trie, node: int, character: int) -> tuple[np.uint64, np.int64]:
    """The slot that holds an edge, or else the free one where it belongs; and the edge."""
    edge, mask = np.int64(node + 2 << 21 | character), np.uint64(len(trie.edges) - 1)
    slot = np.uint64(edge) * HASH_MULTIPLIER >> np.uint64(32) & mask
    while trie.edges[slot] != edge and trie.edges[slot] != 0:
        slot = slot + np.uint64(1) & mask
    return slot, edge


@helper
def child(trie: Trie, node: int, character: int) -> np.int64:
    slot, edge = _slot(trie, node, character)
    return np.int64(slot) if trie.edges[slot] == edge else np.int64(NO_NODE)


@compiled
def _insert(
    data: np.ndarray, starts: np.ndarray, ends: np.ndarray, ids: np.ndarray, trie: Trie
) -> None:
    for i in range(len(ids)):
        node, position = np.int64(ROOT), starts[i]
        while position < ends[i]:
            if node != ROOT:
                trie.has_children[node] = True
            character, position = character_at(data, position)
            slot, edge = _slot(trie, node, character)
            trie.edges[slot], node = edge, np.int64(slot)
        trie.ids[node] = ids[i]
