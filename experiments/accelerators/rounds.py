"""A run's compiled round, taken out of it to be looked at, and how to read XLA's text of one."""

import contextlib
import math
import re
from typing import Any, NamedTuple
from unittest import mock

import jax

import tokenembed as te
from tokenembed.training.jax_stepper import JaxStepper

_ARRAY = re.compile(r"\b(?:pred|bf|[fsu])(\d*)\[([\d,]*)\]")
_INSTRUCTION = re.compile(r"\s*(?:ROOT )?(%\S+) = (.*?) ([a-z][\w-]*)\((.*)")
_EXCHANGES = ("all-reduce", "all-gather", "all-to-all", "collective-permute", "reduce-scatter")


class Round(NamedTuple):
    stepper: JaxStepper
    arguments: tuple[Any, ...]  # The state, a batch, and the constants.

    def shapes(self, device: Any) -> Any:
        place = device and jax.sharding.SingleDeviceSharding(device)
        return jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=place),
            self.arguments,
        )


class Instruction(NamedTuple):
    name: str
    result: str
    kind: str
    rest: str

    @property
    def bytes(self) -> int:
        arrays = _ARRAY.findall(self.result)
        return sum(
            int(bits or 8) // 8 * math.prod(map(int, re.findall(r"\d+", sizes)))
            for bits, sizes in arrays
        )


class _Taken(Exception):
    pass


def first_round(corpus: Any, **settings: Any) -> Round:
    """Prepares a run with the JAX step, and stops it before it trains."""
    taken = []

    def take(stepper: JaxStepper, state: Any, batch: Any) -> None:
        taken.append(Round(stepper, (state, batch, stepper.constants)))
        raise _Taken

    with mock.patch.object(JaxStepper, "advance", take), contextlib.suppress(_Taken):
        te.train(corpus, te.TrainConfig(backend="jax", progress=False, **settings))
    return taken[0]


def computations(text: str) -> dict[str, list[Instruction]]:
    found: dict[str, list[Instruction]] = {}
    for line in text.splitlines():
        if head := re.match(r"(ENTRY )?(%\S+) \(", line):
            own = found.setdefault("ENTRY" if head[1] else head[2], [])
        elif found and (match := _INSTRUCTION.match(line)):
            own.append(Instruction(*match.groups()))
    return found


def step_instructions(text: str) -> list[Instruction]:
    """Those of the round's largest loop, which is that over the steps."""
    parts = computations(text)

    def flattened(name: str) -> list[Instruction]:
        called = (
            re.findall(r"to_apply=(%[\w.-]+)", i.rest) for i in parts[name] if i.kind == "call"
        )
        return parts[name] + [i for names in called for i in flattened(names[0])]

    return max(map(flattened, re.findall(r"body=(%[\w.-]+)", text)), key=len)


def crossing_bytes(text: str) -> int:
    """What each device ends up with from the others' exchanges, in one step."""
    return sum(i.bytes for i in step_instructions(text) if i.kind in _EXCHANGES)
