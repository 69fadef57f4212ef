"""Grouping a word's vectors in context by sense."""

import random
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import numpy as np

from tokenembed.vectors.basics import unit_vectors

MAX_OCCURRENCES = 5000
_MOST_SENSES = 6
_REFINEMENTS = 20
Item = TypeVar("Item")


class Senses(NamedTuple):
    labels: np.ndarray  # (n,): 0 is the most frequent sense.
    typicality: np.ndarray  # (n,): the cosine to the mean of its sense.
    separation: float | None  # The mean silhouette: near 0, the groups are not distinct.


def even_sample(items: Iterable[Item], size: int) -> tuple[list[Item], int]:
    """A sample of a stream, always the same and in its order, and the stream's length."""
    generator, seen = random.Random(0), 0
    kept: list[tuple[int, Item]] = []
    for seen, item in enumerate(items, 1):
        if len(kept) < size:
            kept.append((seen, item))
        elif (place := int(generator.random() * seen)) < size:
            kept[place] = (seen, item)
    return [item for _, item in sorted(kept, key=lambda pair: pair[0])], seen


def group_senses(vectors: np.ndarray, count: int | None = None) -> Senses:
    """Ward's clusters of the directions, refined by k-means. By default, the best separated."""
    from scipy.cluster import hierarchy
    from scipy.spatial import distance

    units = unit_vectors(vectors).astype(np.float64)
    labels, separation = np.zeros(len(units), int), None
    # Rounded, so that copies of a sentence are one point, in whichever batch they ran.
    distances = distance.pdist(units).round(4)
    if distances.any():
        tree, square = hierarchy.ward(distances), distance.squareform(distances)
        counts = [count] if count else range(2, max(min(_MOST_SENSES, len(units) // 2), 2) + 1)
        choices = [_refined(units, hierarchy.fcluster(tree, n, "maxclust")) for n in counts]
        labels = max(choices, key=lambda choice: silhouette(square, choice))
        separation = silhouette(square, labels) if labels.any() else None
    labels = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
    return Senses(labels, (units * unit_vectors(_means(units, labels))[labels]).sum(1), separation)


def silhouette(distances: np.ndarray, labels: np.ndarray) -> float:
    """How much nearer a point is to its own group than to the next: from -1 to 1, on average."""
    members = np.eye(labels.max() + 1)[labels]
    sizes, totals = members.sum(0), distances @ members
    inner = (totals * members).sum(1) / np.maximum(sizes[labels] - 1, 1)
    outer = np.where(members > 0, np.inf, totals / sizes).min(1)
    if not labels.any():
        return 0.0
    gaps = (outer - inner) / np.maximum(np.maximum(inner, outer), 1e-12)
    return float((gaps * (sizes[labels] > 1)).mean())


def _means(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.stack([units[labels == label].mean(0) for label in range(labels.max() + 1)])


def _refined(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    for _ in range(_REFINEMENTS):
        means = _means(units, np.unique(labels, return_inverse=True)[1])
        labels = ((means**2).sum(1) - 2 * units @ means.T).argmin(1)
    return np.unique(labels, return_inverse=True)[1]
