"""Pairwise values, such as kernels: cached for a small pool, and computed on demand otherwise."""

from collections.abc import Callable, Iterator

import numpy as np

MAX_STORED = 2**23
"""The maximum size of a cached matrix, and of one block of an uncached one."""
Pairwise = Callable[[np.ndarray, np.ndarray], np.ndarray]


class PairwiseMatrix:
    """`function(rows, columns)` for any rows of one matrix and all rows of another."""

    def __init__(self, function: Pairwise, rows: np.ndarray, columns: np.ndarray) -> None:
        self.function, self.rows, self.columns = function, rows, columns
        self.stored = function(rows, columns) if len(rows) * len(columns) <= MAX_STORED else None

    def get_block(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.stored is None:
            return self.function(self.rows[rows], self.columns[columns])
        return self.stored.take(rows, axis=0).take(columns, axis=1)

    def iter_column_blocks(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the matrix's `rows`, in blocks of columns."""
        if self.stored is not None:
            yield self.stored.take(rows, axis=0)
            return
        selected, width = self.rows[rows], max(1, MAX_STORED // max(len(rows), self.rows.shape[1]))
        for start in range(0, len(self.columns), width):
            yield self.function(selected, self.columns[start : start + width])


def compute_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the `(n_rows, n_columns)` Euclidean distances."""
    squares = rows @ columns.T
    squares *= -2
    squares += np.einsum("ij,ij->i", rows, rows)[:, None]
    squares += np.einsum("ij,ij->i", columns, columns)
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
