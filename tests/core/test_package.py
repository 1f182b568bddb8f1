"""The examples in flrcore's docstrings."""

import doctest
import importlib
import pkgutil

import flrcore


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(flrcore.__path__, "flrcore.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 10
    assert not any(result.failed for result in results)
