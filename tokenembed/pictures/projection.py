"""From vectors to points on a page."""

from typing import NamedTuple

import numpy as np

from tokenembed.errors import import_extra
from tokenembed.vectors.basics import unit_vectors

METHODS = ("pca", "tsne")
_MIN_TSNE_POINTS = 5


class Projection(NamedTuple):
    points: np.ndarray  # (n, 2)
    caption: str  # How far to trust them.


def project(vectors: np.ndarray, method: str = "pca") -> Projection:
    """Of the directions alone, since those are what cosines compare."""
    units = unit_vectors(vectors).astype(np.float64)
    points, kept = principal_plane(units - units.mean(0))
    if method == "pca" or len(units) < _MIN_TSNE_POINTS or not points.any():
        return Projection(points, f"PCA keeps {kept:.0%} of the variance")
    tsne = import_extra("sklearn.manifold", "plot").TSNE(
        perplexity=min(30, len(units) / 4), init=points / points[:, 0].std() * 1e-4, random_state=0
    )
    caption = f"t-SNE keeps neighbours, not distances or variance (PCA would keep {kept:.0%})"
    return Projection(tsne.fit_transform(units), caption)


def principal_plane(centered: np.ndarray) -> tuple[np.ndarray, float]:
    """Each row's place on the two widest axes, and the share of the variance that those hold."""
    if not (abs(centered) > 1e-6).any():
        return np.zeros((len(centered), 2)), 1.0
    places, spreads, _ = np.linalg.svd(centered, full_matrices=False)
    points = np.pad((places * spreads)[:, :2], ((0, 0), (0, max(2 - len(spreads), 0))))
    points *= np.where(points[abs(points).argmax(0), [0, 1]] < 0, -1, 1)  # SVD leaves signs open.
    return points, float((spreads[:2] ** 2).sum() / (spreads**2).sum())
