"""The commands `plot` and `explore`."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokenembed.cli import output
from tokenembed.cli.flags import ANY_NUMBER, OverwriteFlag, command, required
from tokenembed.cli.vector_flags import VectorFlags
from tokenembed.errors import InputError, UnknownTokenError, UsageError
from tokenembed.files import split_paths
from tokenembed.formats.model_folder import read_metrics
from tokenembed.names import METRICS, UNFINISHED
from tokenembed.options import option
from tokenembed.pictures.curves import Records, draw_curves
from tokenembed.pictures.explorer.page import DEFAULT_WORDS, explorer_page
from tokenembed.pictures.figures import picture_format, saved_figure
from tokenembed.pictures.projection import METHODS, project
from tokenembed.pictures.words import draw_heat_map, draw_map
from tokenembed.reporting import counted, logger
from tokenembed.vectors.basics import cosine
from tokenembed.vectors.embeddings import Embeddings
from tokenembed.writing import require_vacant, warn_of_misleading_name, write_file

_MAX_WORDS = {"map": 500, "heatmap": 150}
_FIRST_WORDS = {"map": 60, "heatmap": 15}
_NEIGHBORS_OF_ONE = 19
_COMMAS = r"[,，、\s]+"


@dataclass(frozen=True, kw_only=True)
class PictureFlags(OverwriteFlag, VectorFlags):
    projection: str = option("pca", "`tsne` shows clusters better, but is slow.", choices=METHODS)


@dataclass(frozen=True, kw_only=True)
class PlotFlags(PictureFlags):
    output: str | None = option(None, "The picture to write: .png, .svg or .pdf.")
    kind: str = option(
        "map", "`curves` takes model folders, between commas.", choices=("map", "heatmap", "curves")
    )
    groups: str = option("", 'Words to colour, as in "animals=cat,dog;foods=rice,bread".')
    pairs: str = option("", 'Arrows to draw, as in "japan:tokyo,france:paris".')
    top_k: int | None = option(
        None, f"Neighbours to add to each word. By default, {_NEIGHBORS_OF_ONE} to a lone word.",
        within=(0, _MAX_WORDS["map"]),
    )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class ExploreFlags(PictureFlags):
    output: str | None = option(None, "The .html file to write.")
    limit: int | None = option(
        DEFAULT_WORDS, "The page holds this many of the first tokens.", within=(1, math.inf)
    )


@command(PlotFlags, "--vectors=PATH WORD… --output=FILE.png", (0, ANY_NUMBER))
def plot(flags: PlotFlags, arguments: list[str]) -> None:
    path = required(flags.output, "output", "the picture to write, such as map.png")
    picture_format(path, flags.overwrite)
    facts = (
        _plot_curves(flags, arguments, path)
        if flags.kind == "curves"
        else _plot_words(flags, arguments, path)
    )
    if flags.json:
        return output.json_document({"output": path, **facts})
    output.line(f"Saved {path}." + (f" {facts['caption']}." if "caption" in facts else ""))


@command(ExploreFlags, "--vectors=PATH --output=FILE.html")
def explore(flags: ExploreFlags, arguments: list[str]) -> None:
    path = required(flags.output, "output", "the page to write, such as explore.html")
    require_vacant(path, flags.overwrite)
    vectors = flags.open_vectors()
    if len(vectors) == flags.limit:
        logger.info(f"The page answers among the first {len(vectors):,} tokens. See --limit.")
    page = explorer_page(vectors, Path(flags.vectors or "").absolute().name, flags.projection)
    write_file(path, page, flags.overwrite)
    warn_of_misleading_name(path, "a web page", [".html"])
    if flags.json:
        return output.json_document({"output": path, "tokens": len(vectors), "bytes": len(page)})
    output.line(f"Saved {path} ({len(page) / 1e6:,.1f} MB). Open it in a browser.")


def _plot_curves(flags: PlotFlags, words: list[str], path: str) -> dict[str, object]:
    if words or flags.groups or flags.pairs:
        raise UsageError("--kind=curves takes no words. Name the runs in --vectors.")
    folders = split_paths(required(flags.vectors, "vectors", "the folders of some runs"))
    runs = {folder: _metrics_so_far(Path(folder).expanduser()) for folder in folders}
    if empty := [folder for folder, records in runs.items() if not records]:
        raise InputError(
            f"{empty[0]} has no record of its training. Give a folder that train wrote."
        )
    with saved_figure(path, flags.overwrite) as figure:
        draw_curves(figure, runs)
    return {"runs": folders}


def _metrics_so_far(folder: Path) -> Records:
    """A run that is overwriting a model keeps its own metrics apart."""
    return read_metrics(folder / UNFINISHED if (folder / UNFINISHED / METRICS).exists() else folder)


def _plot_words(flags: PlotFlags, arguments: list[str], path: str) -> dict[str, object]:
    pairs = _parse_pairs(flags.pairs)
    if pairs and flags.kind == "heatmap":
        raise UsageError("A heat map has no arrows. Drop --pairs, or --kind.")
    if pairs and flags.projection == "tsne":
        logger.warning(
            "t-SNE bends directions, so its arrows mean little. PCA keeps them straight."
        )
    vectors, *others = (flags.open_vectors(path=name) for name in _model_paths(flags))
    # Spaces and commas part words, unless they are inside a token.
    words = [w for a in arguments for w in ([a] if a in vectors else _words(a) or [a])]
    groups = dict.fromkeys([*words, *(word for pair in pairs for word in pair)], "")
    groups |= _parse_groups(flags.groups)
    groups = groups or dict.fromkeys(vectors.tokens[: _FIRST_WORDS[flags.kind]], "")
    _require_few(len(groups), flags.kind)
    found = _vectors_of(vectors, list(groups), *others)
    top_k = _NEIGHBORS_OF_ONE * (len(groups) == 1) if flags.top_k is None else flags.top_k
    _require_few(len(found) * (1 + top_k), flags.kind)
    for word in [word for word in found if top_k and found[word].any()]:
        is_alone = len(found) == 1
        groups[word] = groups[word] or word
        for token, _ in vectors.neighbors(word, top_k):
            if token not in found:
                found[token], groups[token] = vectors[token], "" if is_alone else groups[word]

    if others:
        found, groups, pairs = _in_two_models(flags, found, words, *others)
    names, matrix = list(found), np.stack(list(found.values()))
    with saved_figure(path, flags.overwrite) as figure:
        if flags.kind == "heatmap":
            draw_heat_map(figure, names, matrix)
            return {"words": names}
        projection = project(matrix, flags.projection)
        arrows = [(names.index(a), names.index(b)) for a, b in pairs if a in found and b in found]
        draw_map(figure, names, projection, [groups[name] for name in names], arrows)
    return {"words": names, "points": projection.points.tolist(), "caption": projection.caption}


def _model_paths(flags: PlotFlags) -> list[str]:
    paths = split_paths(required(flags.vectors, "vectors", "a model folder or a vector file"))
    if len(paths) > 2 or (len(paths) == 2 and (flags.groups or flags.pairs)):
        raise UsageError("A picture shows one model, or two with plain words. Give fewer.")
    return paths


def _in_two_models(
    flags: PlotFlags, found: dict[str, np.ndarray], asked: list[str], second: Embeddings
) -> tuple[dict[str, np.ndarray], dict[str, str], list[tuple[str, str]]]:
    """Each word where the first model has it, and with a prime where the second does."""
    shared = [word for word in found if word in second]
    if len(next(iter(found.values()))) != second.d_model:
        raise UsageError("The two models differ in d_model. Run align on them first.")
    if shared and cosine([found[word] for word in shared], second[shared]).mean() < 0.3:
        logger.warning("The two models seem to lie in different spaces. Run align on them first.")
    arrows = [(word, word + "′") for word in shared]
    points = found | {marked: second[word] for word, marked in arrows}
    points |= {word: second[word] for word in asked if word not in found and word in second}
    ours, theirs = _model_paths(flags)
    return points, {name: ours if name in found else theirs for name in points}, arrows


def _require_few(count: int, kind: str) -> None:
    if count > _MAX_WORDS[kind]:
        raise UsageError(
            f"A {kind} shows {_MAX_WORDS[kind]} words at most, not {count:,}. "
            "Give fewer, or use explore."
        )


def _vectors_of(
    vectors: Embeddings, words: list[str], *others: Embeddings
) -> dict[str, np.ndarray]:
    found, errors = {}, []
    for word in words:
        if word not in vectors and any(word in other for other in others):
            continue  # The second model shows it.
        try:
            row = vectors.row(word)  # As queries do: in byte BPE, ` cat` rather than `cat`.
            found[word] = vectors[word] if row is None else vectors.matrix[row]
        except UnknownTokenError as error:
            errors.append(error)
    if not found:
        raise errors[0] if errors else UsageError("Name a word of the first model too.")
    if errors:
        unknown = [word for word in words if word not in found]
        logger.warning(f"Skipped {counted(len(unknown), 'unknown word')}: {unknown[:20]}")
    if zeros := [word for word, vector in found.items() if not vector.any()]:
        logger.warning(f"These have a vector of zeros, so their places mean nothing: {zeros[:20]}")
    return found


def _words(text: str) -> list[str]:
    return list(filter(None, re.split(_COMMAS, text)))


def _parse_groups(text: str) -> dict[str, str]:
    """Each word's group.

    >>> _parse_groups("pets = cat, dog; foods=rice")
    {'cat': 'pets', 'dog': 'pets', 'rice': 'foods'}
    """
    groups: dict[str, str] = {}
    for part in filter(str.strip, re.split("[;；]", text)):
        name, *members = re.split("[=＝]", part)
        if len(members) != 1 or not name.strip() or not _words(members[0]):
            raise UsageError(f'--groups: write {part.strip()!r} as in "pets=cat,dog;foods=rice".')
        for word in _words(members[0]):
            if groups.setdefault(word, name.strip()) != name.strip():
                raise UsageError(f"--groups: {word!r} is in two groups. Keep it in one.")
    return groups


def _parse_pairs(text: str) -> list[tuple[str, str]]:
    pairs = []
    for part in _words(re.sub(r"\s*[:：]\s*", ":", re.sub("[;；]", ",", text))):
        start, _, end = part.partition(":")
        if not start or not end or ":" in end:
            raise UsageError(f'--pairs: write {part!r} as in "japan:tokyo,france:paris".')
        pairs.append((start, end))
    return pairs
