"""A grid of training flags, and the configurations that it stands for."""

import ast
import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tokenembed import checks
from tokenembed.config import TrainConfig
from tokenembed.errors import UsageError, did_you_mean
from tokenembed.fingerprints import fingerprint
from tokenembed.labelled import Labelled, describe, given
from tokenembed.models.base import CONFIG_FIELDS, Model
from tokenembed.models.catalog import model_of, with_model
from tokenembed.options import Options, checked_value, option, value_type

MAX_TRIALS = 10_000
_EXAMPLE = '--grid="d_model=50,100;window=2,5"'
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}

Grid = dict[str, list[Any]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class SweepConfig(Options):
    """How many trials each setting gets, and where they run."""

    seeds: int = option(
        3, "Trials of each setting, with seeds from --seed on.", within=(1, MAX_TRIALS)
    )
    executor: str = option(
        "local",
        "Where trials run. `submitit_local` tries the Slurm path on this machine.",
        choices=("local", "dask", "slurm", "submitit_local"),
    )
    workers: int | None = option(
        None,
        "Trials at once. By default one a core or GPU, within memory; on Slurm, up to 256.",
        within=(1, MAX_TRIALS),
    )
    scheduler: str | None = option(None, "A Dask scheduler's address. By default, a local cluster.")
    slurm: str = option(
        "", 'Parameters for submitit, such as "slurm_partition=cpu;timeout_min=600".'
    )


def parse_grid(grid: str | Mapping[str, Iterable[Any]], model: Model | None = None) -> Grid:
    """Typed values for each flag or setting of `model`, without repeats.

    >>> parse_grid(" d_model = 100, 50, 100 ; lowercase=true ")
    {'d_model': [50, 100], 'lowercase': [True]}
    """
    if not isinstance(grid, str | Mapping):
        raise checks.wrong("grid", grid, "a dict of lists, or a string")
    axes: Grid = {}
    own = {n: v for n, v in (model.settings() if model else {}).items() if n not in CONFIG_FIELDS}
    for name, values in _split(grid) if isinstance(grid, str) else grid.items():
        name = checks.text("A key of grid", name).strip().removeprefix("--")
        name = name if name in own else name.lower()
        sweepable = TrainConfig().result_values().keys() - {"processes"} | own.keys()
        if name not in sweepable:
            raise UsageError(
                f"--grid: {name!r} is not a flag or a model's setting that changes "
                f"training.{did_you_mean(name, sweepable)}"
            )
        listed = [values] if _is_one_value(values) else list(values)
        if not listed:
            raise UsageError(f"--grid: {name} has no values. Write them as in {_EXAMPLE}.")
        for value in listed:
            typed = _own_value(name, value, own[name]) if name in own else _typed(name, value)
            axes.setdefault(name, []).append(_told_apart(typed, axes.get(name, [])))
    if not axes:
        raise UsageError(f"--grid is empty. Name flags and their values, as in {_EXAMPLE}.")
    distinct = {name: list(dict.fromkeys(values)) for name, values in axes.items()}
    return {
        name: sorted(values) if is_numeric(values) else values for name, values in distinct.items()
    }


def trial_flags(grid: Iterable[str]) -> list[str]:
    """The flags that tell one trial from another."""
    return list(dict.fromkeys([*grid, "seed"]))


def is_numeric(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def expand(grid: Grid, base: TrainConfig, seeds: int) -> list[tuple[dict[str, Any], TrainConfig]]:
    """Every combination with every seed, and its configuration. A grid's `seed` wins."""
    axes = {name: values for name, values in grid.items() if name != "seed"}
    axes["seed"] = grid.get("seed") or list(range(base.seed, base.seed + seeds))
    count = math.prod(map(len, axes.values()))
    if count > MAX_TRIALS:
        raise UsageError(
            f"The sweep has {count:,} trials, over the limit of {MAX_TRIALS:,}. "
            "Use fewer values or seeds."
        )
    points = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
    return [(point, _configured(base, point)) for point in points]


def _configured(base: TrainConfig, values: dict[str, Any]) -> TrainConfig:
    flags = {name: value for name, value in values.items() if name in CONFIG_FIELDS}
    config = dataclasses.replace(base, **flags)
    if "model" in flags:
        config = with_model(config, config.model, kept=flags)
    if own := {n: v if given(v) is None else given(v) for n, v in values.items() if n not in flags}:
        if lacking := own.keys() - model_of(config).settings().keys():
            raise UsageError(f"--grid: {config.model} has no setting {min(lacking)}. Drop it.")
        model = dataclasses.replace(model_of(config), **own)
        marks = [v for n, v in values.items() if n in own and given(v) is not None and " #" in v]
        config = with_model(config, Labelled(" ".join([model.label, *marks]), model), CONFIG_FIELDS)
    return config


def _is_one_value(values: Any) -> bool:
    return isinstance(values, str | bytes) or not np.iterable(values) or hasattr(values, "init")


def _own_value(name: str, value: Any, usual: Any) -> Any:
    """Text becomes a value like the model's usual one. An object gets a label."""
    if isinstance(value, str) and not isinstance(usual, str):
        try:
            is_switch = isinstance(usual, bool)
            value = _BOOLEANS[value.lower()] if is_switch else ast.literal_eval(value)
        except (KeyError, ValueError, SyntaxError):
            if usual is not None:
                raise UsageError(
                    f"--grid: {name} takes values like {describe(usual)}, not {value!r}."
                ) from None
    value = float(value) if type(usual) is float and type(value) is int else value
    label = describe(value)
    return Labelled(label, value) if isinstance(label, str) and label is not value else label


def _told_apart(value: Any, earlier: list[Any]) -> Any:
    """Two objects may have one name, as lambdas do."""
    if given(value) is None:
        return value
    for other in earlier:
        if given(other) is not None and fingerprint(given(other)) == fingerprint(given(value)):
            return other
    return Labelled(f"{value} #{len(earlier) + 1}", given(value)) if value in earlier else value


def _split(grid: str) -> Iterable[tuple[str, list[str]]]:
    for axis in filter(str.strip, grid.split(";")):
        name, _, values = axis.partition("=")
        if "=" in values:
            raise UsageError(
                f"--grid: {axis.strip()!r} has two flags. Put ; between them, as in {_EXAMPLE}."
            )
        yield name, [value.strip() for value in values.split(",") if value.strip()]


def _typed(name: str, value: Any) -> Any:
    kind = value_type(TrainConfig, name)
    if isinstance(value, str) and not isinstance(value, Labelled):
        try:
            value = _BOOLEANS[value.lower()] if kind is bool else kind(value)
        except (KeyError, ValueError):
            raise UsageError(
                f"--grid: {name} takes values of type {kind.__name__}, not {value!r}."
            ) from None
    if name == "model" and isinstance(value, str):
        return TrainConfig(model=value).model
    is_open = value is None and getattr(TrainConfig(), name) is None
    return None if is_open else checked_value(TrainConfig, name, value)
