"""The examples in the docstrings of the documented estimators."""

import doctest
from importlib import import_module

import numpy as np
import pytest

MODULES = "auto collaborative elm kernel_votes label_next lending regression supervised"


@pytest.mark.parametrize("name", MODULES.split())
def test_docstring_examples_give_the_stated_output(name):
    result = doctest.testmod(import_module(f"affectflow.learn.{name}"), extraglobs={"np": np})
    assert result.attempted and not result.failed
