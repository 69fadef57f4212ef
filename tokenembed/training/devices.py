"""Choosing the platform and devices. JAX is imported only if it has to be asked."""

import contextlib
import importlib.metadata
import importlib.util
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tokenembed.config import TrainConfig
from tokenembed.errors import TokenembedError, UsageError
from tokenembed.files import json_bytes

if TYPE_CHECKING:
    import jax

AXIS = "devices"
Tree = TypeVar("Tree")


def device_count(config: TrainConfig) -> int:
    return config.devices or max(config.processes, config.replicas)


def join_hosts(config: TrainConfig) -> None:
    """Connects this process to the others, which must come before JAX looks for devices."""
    if config.processes == 1 and (config.devices or 1) == 1:
        return
    import jax

    each, spare = divmod(config.devices or config.processes, config.processes)
    if spare:
        raise UsageError(f"--devices={config.devices}: use a multiple of --processes.")
    try:
        if each > max(jax.config.values["jax_num_cpu_devices"], 1):
            jax.config.update("jax_num_cpu_devices", each)
    except RuntimeError:
        pass  # JAX has started; `make_mesh` will say if it has too few devices.
    if config.processes > 1 and not jax.distributed.is_initialized():
        is_local = str(config.coordinator).startswith(("127.", "localhost:"))
        jax.distributed.initialize(
            config.coordinator,
            config.processes,
            config.process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=config.coordinator if is_local else None,
        )


def choose_platform(config: TrainConfig) -> str:
    if config.platform == "cpu" or (
        config.platform == "auto" and (config.backend == "kernel" or not has_accelerator_plugin())
    ):
        return "cpu"
    import jax

    try:
        return jax.devices(None if config.platform == "auto" else config.platform)[0].platform
    except RuntimeError:
        extra = "tpu" if config.platform == "tpu" else "cuda"
        raise TokenembedError(
            f"--platform={config.platform}: JAX finds no such device. Check the driver and run "
            f"pip install '.[{extra}]' in tokenembed's folder, or pass --platform=cpu."
        ) from None


def has_accelerator_plugin() -> bool:
    modules = map(importlib.util.find_spec, ("jax_plugins", "libtpu"))
    return any(modules) or bool(importlib.metadata.entry_points(group="jax_plugins"))


def make_mesh(config: TrainConfig) -> "jax.sharding.Mesh":
    import jax

    each = (config.devices or config.processes) // config.processes
    found = jax.devices(config.platform)
    by_host = [[d for d in found if d.process_index == host] for host in range(config.processes)]
    if any(len(devices) < each for devices in by_host):
        raise TokenembedError(
            f"--devices={config.devices}: JAX has {len(found)} on {config.platform}. "
            "Ask for fewer; "
            "on a CPU, set JAX_NUM_CPU_DEVICES before JAX starts."
        )
    chosen = [device for devices in by_host for device in devices[:each]]
    return jax.sharding.Mesh(chosen, (AXIS,), axis_types=(jax.sharding.AxisType.Auto,))


def from_leader(config: TrainConfig, tree: Tree) -> Tree:
    """Process 0's value of a tree of arrays, whose shapes are the same in all processes."""
    if config.processes == 1:
        return tree
    from jax.experimental import multihost_utils

    return multihost_utils.broadcast_one_to_all(tree)


def require_agreement(config: TrainConfig, identity: dict[str, Any]) -> None:
    own = np.uint32(zlib.crc32(json_bytes(identity)))
    if any_process(config, bool(from_leader(config, own) != own)):
        raise UsageError("The processes differ in their flags or corpus. Give them all the same.")


def any_process(config: TrainConfig, flag: bool, after: Any = None) -> bool:
    """Across processes, it first waits for the arrays `after`: exchanges must not interleave."""
    if config.processes == 1:
        return flag
    import jax
    from jax.experimental import multihost_utils

    jax.block_until_ready(after)
    return bool(multihost_utils.process_allgather(flag).any())


@contextlib.contextmanager
def explained_failures() -> Iterator[None]:
    """A device out of memory, or a lost process, as one line."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ != "JaxRuntimeError":
            raise
        raise TokenembedError(
            f"The devices failed ({str(error).splitlines()[0][:300]}). Run again to resume; "
            "if memory ran out, lower --step_tokens or --d_model."
        ) from error


def host_memory() -> float:
    """Bytes of memory in the machine, or in the container if that has fewer."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    limit = Path("/sys/fs/cgroup/memory.max")
    container = limit.read_text().strip() if limit.exists() else ""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(machine, int(container)) if container.isdigit() else machine


def training_memory(config: TrainConfig, parameters: int, step_floats: int) -> int:
    """Bytes for the parameters, their optimizer state, a copy to save, and one step's buffers."""
    copies = {"sgd": 1, "adagrad": 2}.get(config.optimizer, 3)
    replicas = (config.devices or 1) // config.processes if config.platform == "cpu" else 1
    return 4 * (parameters * copies * (replicas + 1) + step_floats * replicas)


def require_memory(config: TrainConfig, parameters: int, step_floats: int) -> None:
    needed, available = training_memory(config, parameters, step_floats), host_memory()
    if config.platform != "cpu":
        statistics = make_mesh(config).local_devices[0].memory_stats() or {}
        available = min(available, statistics.get("bytes_limit", available))
    if needed > available:
        raise TokenembedError(
            f"Training {parameters:,} parameters needs {needed / 1e9:,.1f} GB, but there are "
            f"{available / 1e9:,.1f} GB. Lower --d_model, --vocab_size or --step_tokens, "
            "or raise --min_count."
        )
