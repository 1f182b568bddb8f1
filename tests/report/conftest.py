import shutil
from datetime import UTC, datetime

import pytest

from flrwatch.cli import main
from flrwatch.commands.demo import write_demo


@pytest.fixture(scope="session")
def finished_demo(tmp_path_factory):
    file = write_demo(tmp_path_factory.mktemp("demo"), datetime.now(UTC).date())
    assert main(["run", str(file), "--direct"]) == 0
    return file.parent


@pytest.fixture
def demo(finished_demo, tmp_path):
    """The monitor file of a copy of the demo, after its run."""
    return shutil.copytree(finished_demo, tmp_path / "demo") / "monitors.yaml"
