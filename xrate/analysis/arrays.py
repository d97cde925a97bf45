"""NumPy arrays whose rows and columns have names."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from xrate.formats.tables import html_table, text_table
from xrate.model.errors import suggestion

_MOST_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Labelled(NDArrayOperatorsMixin):
    """A vector or matrix that takes names as indices, as in `rates["a", "g"]` or `posteriors[:, "H"]`.

    `values` is the plain array. `labels` has the names along each axis, or None where it is only numbered.
    Indexing, arithmetic and an array's methods all give plain arrays.
    """

    values: np.ndarray
    labels: tuple[tuple[str, ...] | None, ...]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # unpickling asks for these before there are any values
            raise AttributeError(name)
        return getattr(self.values, name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, Labelled) for each in options.get("out", ())):
            return NotImplemented
        return getattr(ufunc, method)(*(np.asarray(x) if isinstance(x, Labelled) else x for x in inputs), **options)

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.values, dtype, copy=copy)

    def _position(self, axis: int, key: Any) -> Any:
        if isinstance(key, list):
            return [self._position(axis, each) for each in key]
        if not isinstance(key, str):
            return key
        names = self.labels[axis] or ()
        if key not in names:
            raise KeyError(f"axis {axis} has no label {key!r}{suggestion(key, names)}")
        return names.index(key)

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        return self.values[tuple(self._position(axis, each) for axis, each in enumerate(keys))]

    def _corner(self) -> list[list[str]]:
        """The first rows and columns as text, under their names."""
        names = [each or range(size) for each, size in zip(self.labels, self.shape, strict=True)]
        *rows, columns = ([str(name) for name in each[:_MOST_SHOWN]] for each in names)
        values = np.atleast_2d(self.values)[:_MOST_SHOWN, :_MOST_SHOWN].tolist()
        body = zip(rows[0] if rows else [""], values, strict=True)
        return [["", *columns], *([name, *(f"{value:.4g}" for value in row)] for name, row in body)]

    def _title(self) -> str:
        cut = f", cut to the first {_MOST_SHOWN}" if max(self.shape) > _MOST_SHOWN else ""
        return f"Labelled {' x '.join(map(str, self.shape))}{cut}"

    def __repr__(self) -> str:
        return f"<{self._title()}>\n{text_table(self._corner())}".rstrip()

    def _repr_html_(self) -> str:
        return html_table(self._corner(), self._title())
