"""Values that are found on first use."""

from functools import cached_property
from typing import Any, TypeVar

T = TypeVar("T")


class lazy(cached_property[T]):
    """Two threads may both find it. Python 3.11's `cached_property` prevents that by one lock for all objects."""

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        value = self.func(instance)
        instance.__dict__[self.attrname] = value
        return value
