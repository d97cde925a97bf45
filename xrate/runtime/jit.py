"""The one decorator that compiles kernels, so that every kernel has the same safe settings."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

F = TypeVar("F", bound=Callable[..., Any])

# numba notices edits to a kernel's own file only. Kernels share nothing but this folder, so it joins the key.
_RUNTIME_STAMP = zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "simd.py")))

_SETTINGS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},  # full fastmath would turn -inf into NaN
    "_nrt": False,  # kernels never allocate, so they need no reference counts
    "no_cfunc_wrapper": True,
}


class _StampedCache(FunctionCache):
    def _index_key(self, signature: Any, codegen: Any) -> tuple:
        return (*super()._index_key(signature, codegen), _RUNTIME_STAMP)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """numba would first load its whole compiler, and SciPy with it. Kernels that never allocate need neither."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached where a folder is writable."""
    dispatcher = numba.njit(**_SETTINGS)(function)
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _StampedCache(function)
    return dispatcher


def step(function: F) -> F:
    """Compile a function that only kernels of the same file call."""
    return numba.njit(**_SETTINGS, no_cpython_wrapper=True, forceinline=True)(function)
