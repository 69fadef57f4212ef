"""Where a run starts: at its first step, or at its checkpoint."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tokenembed.config import TrainConfig
from tokenembed.fingerprints import training_code
from tokenembed.formats.checkpoint import Checkpoint
from tokenembed.models.base import Arrays, Batches, Stepper
from tokenembed.reporting import logger
from tokenembed.training import devices
from tokenembed.training.run_folder import RunFolder

_INPUTS = ("corpus", "source", "own_code")


def asked_values(config: TrainConfig) -> dict[str, Any]:
    """The settings that the caller fixed, on which a checkpoint of any release must agree."""
    values = config.result_values()
    return {name: v for name, v in values.items() if v is not None and name != "backend"}


def starting_point(
    config: TrainConfig,
    asked: dict[str, Any],
    identity: dict[str, Any],
    folder: RunFolder,
    batches: Batches,
    stepper: Stepper,
    initial_tables: Callable[[], Arrays],
) -> Checkpoint:
    """`identity` has every resolved setting, and fingerprints of the inputs."""
    rounds, code = config.epochs * batches.rounds_per_epoch, training_code()
    start = folder.resumable(asked | {name: identity[name] for name in _INPUTS})
    if start and start.code.endswith(code):
        start = folder.resumable(identity)
    elif start:
        start = _from_other_code(start, identity, rounds, batches, stepper)
    if start:
        logger.info(f"Resuming from {start.rounds_done / start.rounds:.0%}.")
        # A checkpoint's file sorts the tables, and a model may rely on their order.
        order = start.identity.get("tables", ())
        start = start._replace(arrays={name: start.arrays[name] for name in order} | start.arrays)
    else:
        folder.discard_checkpoint()
        tables = initial_tables()
        start = Checkpoint(tables, identity | {"tables": list(tables)}, 0, rounds, [], code=code)
    return start if config.processes == 1 else _from_leader(config, start, identity, stepper)


def _from_other_code(
    stored: Checkpoint, identity: dict[str, Any], rounds: int, batches: Batches, stepper: Stepper
) -> Checkpoint:
    """Its tables go on at the same share of the run, under today's rules."""
    done = min(round(stored.rounds_done / stored.rounds * rounds), rounds - 1)
    changes = [
        f"{name} is now {value}, not {stored.identity[name]}"
        for name, value in identity.items()
        if stored.identity.get(name) not in (None, value)
    ]
    logger.warning(
        "The checkpoint is from another release or other code. Its tables go on under today's "
        f"rules, so the result is not the uninterrupted run's.{''.join(f' {c}.' for c in changes)}"
    )
    arrays = stepper.fetch(stepper.place(stored.arrays, done * batches.steps))
    return Checkpoint(
        arrays,
        identity | {"tables": stored.identity.get("tables", [])},
        done,
        rounds,
        stored.metrics,
        code=f"{stored.code or 'an older release'}+{training_code()}",
    )


def _from_leader(
    config: TrainConfig, start: Checkpoint, identity: dict[str, Any], stepper: Stepper
) -> Checkpoint:
    """Only process 0 has the checkpoint."""
    devices.require_agreement(config, identity)
    rounds_done = int(devices.from_leader(config, np.int32(start.rounds_done)))
    if rounds_done == 0:
        return start
    shapes = stepper.fetch(stepper.place(start.arrays))
    arrays = devices.from_leader(config, start.arrays if config.process_id == 0 else shapes)
    return start._replace(arrays={name: arrays[name] for name in shapes}, rounds_done=rounds_done)
