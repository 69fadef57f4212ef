"""A grid of training flags, and the configurations that it stands for."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tokenembed import checks
from tokenembed.config import TrainConfig
from tokenembed.errors import UsageError, did_you_mean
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
        None, "Trials at once. By default one a core or GPU, within memory.", within=(1, MAX_TRIALS)
    )
    scheduler: str | None = option(None, "A Dask scheduler's address. By default, a local cluster.")
    slurm: str = option(
        "", 'Parameters for submitit, such as "slurm_partition=cpu;timeout_min=600".'
    )


def parse_grid(grid: str | Mapping[str, Iterable[Any]]) -> Grid:
    """Typed values for each flag, without repeats.

    >>> parse_grid(" d_model = 100, 50, 100 ; lowercase=true ")
    {'d_model': [50, 100], 'lowercase': [True]}
    """
    if not isinstance(grid, str | Mapping):
        raise checks.wrong("grid", grid, "a dict of lists, or a string")
    axes: Grid = {}
    for name, values in _split(grid) if isinstance(grid, str) else grid.items():
        name = checks.text("A key of grid", name).strip().removeprefix("--").lower()
        sweepable = TrainConfig().result_values().keys() - {"processes"}
        if name not in sweepable:
            raise UsageError(
                f"--grid: {name!r} is not a flag that changes "
                f"training.{did_you_mean(name, sweepable)}"
            )
        listed = (
            [values] if isinstance(values, str | bytes) or not np.iterable(values) else list(values)
        )
        if not listed:
            raise UsageError(f"--grid: {name} has no values. Write them as in {_EXAMPLE}.")
        axes.setdefault(name, []).extend(_typed(name, value) for value in listed)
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


def expand(grid: Grid, base: TrainConfig, seeds: int) -> list[TrainConfig]:
    """Every combination, with every seed. A grid that lists `seed` overrides `seeds`."""
    axes = {name: values for name, values in grid.items() if name != "seed"}
    axes["seed"] = grid.get("seed") or list(range(base.seed, base.seed + seeds))
    count = math.prod(map(len, axes.values()))
    if count > MAX_TRIALS:
        raise UsageError(
            f"The sweep has {count:,} trials, over the limit of {MAX_TRIALS:,}. "
            "Use fewer values or seeds."
        )
    combinations = itertools.product(*axes.values())
    return [
        dataclasses.replace(base, **dict(zip(axes, values, strict=True))) for values in combinations
    ]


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
    if isinstance(value, str):
        try:
            value = _BOOLEANS[value.lower()] if kind is bool else kind(value)
        except (KeyError, ValueError):
            raise UsageError(
                f"--grid: {name} takes values of type {kind.__name__}, not {value!r}."
            ) from None
    is_open = value is None and getattr(TrainConfig(), name) is None
    return None if is_open else checked_value(TrainConfig, name, value)
