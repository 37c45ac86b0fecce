import os

# Tests run side by side, so each keeps to one thread. This must precede NumPy's import.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import gc  # noqa: E402
import re  # noqa: E402
from pathlib import Path  # noqa: E402

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

SLOW_MODULE = re.compile(rb"^pytestmark = \[?pytest\.mark\.slow\b", re.MULTILINE)


def pytest_ignore_collect(collection_path, config):
    """Do not import the modules that `-m 'not slow'` would deselect, since some load torch."""
    if re.fullmatch(r"not slow( and not \w+)*", config.option.markexpr):
        is_test_module = collection_path.match("test_*.py")
        return (is_test_module and bool(SLOW_MODULE.search(collection_path.read_bytes()))) or None


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """Keep the garbage collector from traversing the imported libraries, now and in every test."""
    # Hypothesis looks for the referrers of its generator, and cannot see frozen ones.
    session.config.addinivalue_line("filterwarnings", "ignore:It looks like `register_random`")
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_unconfigure():
    """Extension modules report frozen objects as leaks at exit."""
    gc.unfreeze()


def pytest_collection_modifyitems(items):
    """Run modules marked `slow` first, so that no worker starts one while the others are idle."""
    items.sort(key=lambda item: not item.getparent(pytest.Module).get_closest_marker("slow"))


@pytest.fixture(scope="session")
def real_data():
    """The directory of open corpora that data/README.md describes. Its tests skip without it."""
    directory = Path(os.environ.get("AFFECTFLOW_DATA", "data")).resolve()
    if not (directory / "ravdess").is_dir():
        pytest.skip("set AFFECTFLOW_DATA to the directory of open corpora")
    return directory
