"""A round as one jitted, donated `lax.scan`, on any platform and any number of devices."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec

from tokenembed.config import TrainConfig
from tokenembed.data.blocks import Damping
from tokenembed.models.objective import Objective
from tokenembed.reporting import counted
from tokenembed.training.devices import AXIS, make_mesh
from tokenembed.training.optimizers import make_optimizer, make_schedule
from tokenembed.training.step import TrainState, init_state, make_step

_OPTIMIZER_PREFIX = "optimizer"


class JaxStepper:
    """`read(number)` runs on the host. `batches(data, constants)` runs on the device, and gives
    examples with the leading axes (steps, batch)."""

    def __init__(
        self,
        config: TrainConfig,
        objective: Objective,
        damping: dict[str, Damping],
        total_steps: int,
        read: Callable[[int], Any],
        batches: Callable[[Any, Any], Any],
        constants: Any,
    ) -> None:
        mesh = make_mesh(config)
        self.description = f"JAX, on {counted(mesh.size, config.platform.upper() + ' device')}"
        self._replicated = NamedSharding(mesh, PartitionSpec())
        self._read = read
        self._constants = self._to_devices((constants, damping))
        assert config.learning_rate is not None
        schedule = make_schedule(config.schedule, config.learning_rate, total_steps)
        self._optimizer = make_optimizer(config.optimizer, schedule)

        def run_round(state: TrainState, data: Any, constants: Any, damping: Any) -> Any:
            step = make_step(objective, self._optimizer, damping, AXIS if mesh.size > 1 else None)
            return jax.lax.scan(step, state, batches(data, constants))

        whole = PartitionSpec()
        sharded = jax.shard_map(
            run_round, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False
        )
        options = {"xla_gpu_deterministic_ops": True} if config.deterministic else None
        self._run_round = jax.jit(sharded, donate_argnums=0, compiler_options=options)

    def place(self, arrays: dict[str, np.ndarray]) -> TrainState:
        tables = {name: a for name, a in arrays.items() if not name.startswith(_OPTIMIZER_PREFIX)}
        state = jax.jit(lambda tables: init_state(tables, self._optimizer))(
            self._to_devices(tables)
        )
        if len(tables) == len(arrays):
            return state
        restored = jax.tree.map_with_path(lambda path, _: arrays[_name(path)], state.optimizer)
        return state._replace(optimizer=self._to_devices(restored))

    def prepare(self, number: int) -> Any:
        return self._to_devices(self._read(number))

    def advance(self, state: TrainState, batch: Any) -> tuple[TrainState, Array]:
        return self._run_round(state, batch, *self._constants)

    def fetch(self, state: TrainState) -> dict[str, np.ndarray]:
        named = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state.optimizer)}
        # Copies: a view of a device's buffer would keep the next round from reusing it.
        return {name: np.array(leaf) for name, leaf in (state.tables | named).items()}

    def _to_devices(self, tree: Any) -> Any:
        return jax.tree.map(
            lambda leaf: jax.make_array_from_process_local_data(self._replicated, leaf, leaf.shape),
            tree,
        )


def _name(path: Any) -> str:
    return f"{_OPTIMIZER_PREFIX}/{jax.tree_util.keystr(path, simple=True, separator='/')}"
