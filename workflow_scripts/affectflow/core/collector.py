"""Suspension of Python's cyclic garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the collector in a block that allocates many long-lived objects, such as imports.

    The objects are then frozen, so that no later collection traverses them.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
