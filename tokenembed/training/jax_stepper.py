"""A round as one jitted, donated `lax.scan`, on any platform and any number of devices."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from tokenembed.config import TrainConfig
from tokenembed.data.blocks import Damping
from tokenembed.models.objective import Objective
from tokenembed.reporting import counted
from tokenembed.training.devices import AXIS, make_mesh
from tokenembed.training.optimizers import make_optimizer, make_schedule
from tokenembed.training.replicas import merge_replicas
from tokenembed.training.step import TrainState, init_state, make_step, own_part

_OPTIMIZER_PREFIX = "optimizer"


class Learner(NamedTuple):
    """A model's training as pure functions.

    `run_round(state, data, constants, axis)` gives the next state and (loss, weight) pairs. `axis`
    names the devices, if there are several.
    """

    init: Callable[[dict[str, Array]], TrainState]
    run_round: Callable[[TrainState, Any, Any, str | None], tuple[TrainState, Array]]
    constants: Any  # Arrays that go to the devices once.


def table_learner(
    config: TrainConfig,
    objective: Objective,
    damping: dict[str, Damping],
    total_steps: int,
    batches: Callable[[Any, Any], Any] = lambda data, constants: data,
    constants: Any = None,
) -> Learner:
    """`batches(data, constants)` gives examples with the leading axes (steps, batch)."""
    assert config.learning_rate is not None
    schedule = make_schedule(config.schedule, config.learning_rate, total_steps)
    optimizer = make_optimizer(config.optimizer, schedule)

    def run_round(state: TrainState, data: Any, given: Any, axis: str | None) -> Any:
        constants, damping = given
        examples = batches(data, constants)
        if axis is None or config.replicas == 1:
            return jax.lax.scan(make_step(objective, optimizer, damping, axis), state, examples)
        own = jax.vmap(lambda batch: own_part(batch, axis))(examples)
        after, losses = jax.lax.scan(make_step(objective, optimizer, damping), state, own)
        rate = schedule(optax.tree.get(state.optimizer["input"], "count"))
        tables = merge_replicas(state.tables, after.tables, damping, rate * len(losses), axis)
        return after._replace(tables=tables), jax.lax.psum(losses, axis)

    return Learner(
        functools.partial(init_state, optimizer=optimizer), run_round, (constants, damping)
    )


class JaxStepper:
    """`read(number)` gives a round's data, on the host."""

    def __init__(self, config: TrainConfig, learner: Learner, read: Callable[[int], Any]) -> None:
        mesh, whole = make_mesh(config), PartitionSpec()
        self.description = f"JAX, on {counted(mesh.size, config.platform.upper() + ' device')}"
        self._replicated = NamedSharding(mesh, whole)
        self._read, self._init = read, jax.jit(learner.init)
        self._constants = self._to_devices(learner.constants)

        def run_round(state: TrainState, data: Any, constants: Any) -> tuple[TrainState, Array]:
            return learner.run_round(state, data, constants, AXIS if mesh.size > 1 else None)

        sharded = jax.shard_map(
            run_round, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False
        )
        options = {"xla_gpu_deterministic_ops": True} if config.deterministic else None
        self._run_round = jax.jit(sharded, donate_argnums=0, compiler_options=options)

    def place(self, arrays: dict[str, np.ndarray]) -> TrainState:
        tables = without_optimizer(arrays)
        state = self._init(self._to_devices(tables))
        if len(tables) == len(arrays):
            return state
        restored = jax.tree.map_with_path(lambda path, _: arrays[_name(path)], state.optimizer)
        return state._replace(optimizer=self._to_devices(restored))

    def prepare(self, number: int) -> Any:
        return self._to_devices(self._read(number))

    def advance(self, state: TrainState, batch: Any) -> tuple[TrainState, Array]:
        return self._run_round(state, batch, self._constants)

    def fetch(self, state: TrainState) -> dict[str, np.ndarray]:
        named = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state.optimizer)}
        # Copies: a view of a device's buffer would keep the next round from reusing it.
        return {name: np.array(leaf) for name, leaf in (state.tables | named).items()}

    def _to_devices(self, tree: Any) -> Any:
        return jax.tree.map(
            lambda leaf: jax.make_array_from_process_local_data(self._replicated, leaf, leaf.shape),
            tree,
        )


def without_optimizer(state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The model's own arrays, of those that `fetch` gave."""
    return {name: a for name, a in state.items() if not name.startswith(_OPTIMIZER_PREFIX)}


def _name(path: Any) -> str:
    return f"{_OPTIMIZER_PREFIX}/{jax.tree_util.keystr(path, simple=True, separator='/')}"
