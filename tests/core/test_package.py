"""The examples in flrcore's docstrings, and what importing it costs."""

import doctest
import importlib
import pkgutil
import subprocess
import sys

import flrcore


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(flrcore.__path__, "flrcore.")]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    assert sum(result.attempted for result in results) > 10
    assert not any(result.failed for result in results)


def test_a_test_imports_no_scipy():
    script = (
        "import sys, flrcore; data = flrcore.simulate(seed=0); flrcore.relevant_test(data.x, data.y, 1);"
        "sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
