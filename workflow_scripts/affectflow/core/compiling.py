"""Lazy, cached numba compilation of inner loops."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock

# Allow reassociation and FMA, which vectorise sums. Square roots and divisions stay exact.
OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
# After this many seconds of waiting for another process, a job compiles for itself.
LOCK_TIMEOUT_SECONDS = 60


def compile_lazily(function: Callable[..., Any]) -> Any:
    """Compile `function` at first use, and cache it beside its file or in the user's cache."""
    try:
        dispatcher = numba.njit(cache=True, **OPTIONS)(function)
    except RuntimeError:  # Neither cache directory is writable.
        return numba.njit(**OPTIONS)(function)
    load_or_compile = dispatcher.compile

    def compile_once(signature: Any) -> Any:
        """Of jobs that start together, one compiles and the others then load its result."""
        with ExitStack() as stack:
            with suppress(OSError, NotImplementedError):  # Some file systems have no locks.
                lock = FileLock(Path(dispatcher.stats.cache_path, "numba.lock"), is_singleton=True)
                stack.enter_context(lock.acquire(LOCK_TIMEOUT_SECONDS))
            return load_or_compile(signature)

    dispatcher.compile = compile_once
    return dispatcher
