import shutil

import pytest
from fleet import Fleet


@pytest.fixture
def fleet(tmp_path, hook):
    return Fleet(tmp_path, hook)


def after_a_run(fleet, request, monkeypatch, tmp_path_factory):
    """Give the fleet the results of a first run, which is made once for each fixture."""
    monkeypatch.setenv("HOOK_ADDRESS", fleet.hook.address)
    fleet.top["notify"] = "${HOOK_ADDRESS}/hook"
    fleet.define()
    kept = tmp_path_factory.getbasetemp() / f"results-of-{request.fixturename}"
    if kept.exists():
        shutil.copytree(kept, fleet.path, dirs_exist_ok=True)
    else:
        assert fleet.go() == 0
        assert fleet.heard() == [("north", "opened", "failure")] * (request.fixturename == "alarmed")
        shutil.copytree(fleet.path, kept)
    return fleet


@pytest.fixture
def running(fleet, request, monkeypatch, tmp_path_factory):
    """A fleet that has had one run, with nothing wrong."""
    return after_a_run(fleet, request, monkeypatch, tmp_path_factory)


@pytest.fixture
def alarmed(fleet, request, monkeypatch, tmp_path_factory):
    """North has an open incident, of which the webhook has heard."""
    return after_a_run(fleet.advance(60, north=8), request, monkeypatch, tmp_path_factory)
