"""Numba as every compiled function here uses it: cached on disk, and free of the GIL."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from tokenembed.fingerprints import hash_files, with_imports

_njit: Any = functools.partial(numba.njit, error_model="numpy")


class _QuickCache(FunctionCache):
    """Numba loads all of its compiler, and SciPy, before it looks in its cache. This does not."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)


@functools.cache
def _checksum(file: str) -> str:
    return hash_files(with_imports(Path(file)))


def _cached(function: Any, **options: Any) -> Callable[..., Any]:
    # Numba notices edits to a function's own file only, but bakes in what that file imports.
    function.__qualname__ += f"_{_checksum(function.__code__.co_filename)}"
    dispatcher = _njit(function, nogil=True, no_cfunc_wrapper=True, **options)
    # A first call would import every installed extension of Numba's, none of which is used here.
    dispatcher._compilation_chain_init_hook = lambda: None
    with contextlib.suppress(RuntimeError):  # No folder can be written, so each run compiles.
        dispatcher._cache = _QuickCache(function)
    return dispatcher


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function that writes into arrays given to it, and allocates none."""
    return _cached(function, _nrt=False)  # No reference counts, which threads would contend for.


def allocating(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function that makes arrays or lists."""
    return _cached(function)


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Like `compiled`, for a function that only compiled code calls. It is inlined there."""
    return _njit(
        function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
    )
