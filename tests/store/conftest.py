import pytest


@pytest.fixture(scope="session")
def made():
    """The folder that each function gave, which tests get copies of."""
    return {}


@pytest.fixture
def copy_of(made, hook, tmp_path, tmp_path_factory, monkeypatch):
    """Give a copy of the folder that `make(path)` returns. `${HOOK_URL}` leads to a `hook` that has heard nothing."""
    monkeypatch.setenv("HOOK_URL", f"{hook.address}/hook")

    def copy(make):
        if make not in made:
            made[make] = make(tmp_path_factory.mktemp("original"))
            hook.messages.clear()
        return made[make].copy(tmp_path / "kept")

    return copy
