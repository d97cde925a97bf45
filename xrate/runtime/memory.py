"""Arrays for kernels, which cannot allocate their own, and how much memory there is for them."""

import math
import os
import resource
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

_CACHE_LINE = 64  # bytes
_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # versions 2 and 1
_per_thread = threading.local()


def aligned(size: int) -> np.ndarray:
    """At least `size` doubles, starting on a cache-line boundary."""
    raw = np.empty(size + _CACHE_LINE // 8)
    bytes_to_boundary = -raw.ctypes.data % _CACHE_LINE
    return raw[bytes_to_boundary // 8 :]


def scratch(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Uninitialised doubles on a cache-line boundary, reused by this thread's next call with the same name."""
    size = math.prod(shape)
    held = getattr(_per_thread, name, None)
    if held is None or len(held) < size:
        held = aligned(size)
        setattr(_per_thread, name, held)
    return held[:size].reshape(shape)


@cache
def keep_freed_memory() -> None:
    """Spare a fit from faulting in the same few megabytes at every round, which can take a sixth of its time.

    The C library of Linux keeps twice as much free memory as the largest block that it has seen freed, up to 32 MB.
    """
    np.empty(31 << 20, np.uint8)


def _group_limits() -> Iterator[int]:
    """Those of Linux control groups, by which containers and batch schedulers kill a job that outgrows its share."""
    if not _OWN_GROUPS.exists():
        return
    for line in _OWN_GROUPS.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers not in _LIMIT_FILES:
            continue
        own_folder = Path(group.lstrip("/"))
        for folder in (own_folder, *own_folder.parents):
            file = _GROUPS / controllers / folder / _LIMIT_FILES[controllers]
            if os.access(file, os.R_OK):
                limit = file.read_text().strip()
                if limit.isdecimal():
                    yield int(limit)


@cache
def usable_memory() -> int:
    """Bytes that this process may use: the machine's, or less under `ulimit`, a container or a batch scheduler."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        soft_limit, _ = resource.getrlimit(kind)
        if soft_limit != resource.RLIM_INFINITY:
            limits.append(soft_limit)
    limits.extend(_group_limits())
    return min(limits)
