"""Arrays for kernels, which cannot allocate their own."""

import os
import threading

import numpy as np

_CACHE_LINE = 64
_local = threading.local()


def scratch(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Uninitialised doubles on a cache-line boundary, reused by this thread's next call with the same name."""
    size = 1
    for extent in shape:
        size *= extent
    held = getattr(_local, name, None)
    if held is None or len(held) < size:
        raw = np.empty(size + _CACHE_LINE // 8)
        held = raw[-raw.ctypes.data % _CACHE_LINE // 8 :]
        setattr(_local, name, held)
    return held[:size].reshape(shape)


def physical_memory() -> int:
    """Bytes of memory in this machine."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
