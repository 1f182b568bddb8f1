"""The product as installed from a wheel or a git URL, among a user's own modules of the same names."""

import shutil
import subprocess
import sys
from importlib import import_module

import pytest
import yaml
from support import ROOT, Folder, day, pair

pytestmark = pytest.mark.xdist_group("served")
PACKAGES = ("flrcore", "flrwatch", "flows", "schemas", "tasks")
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Two folders, with the package installed in one from a wheel and in the other from git."""
    base = tmp_path_factory.mktemp("installed")
    source = base / "source"
    for name in PACKAGES:
        shutil.copytree(
            ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    git = [
        "git",
        "-C",
        source,
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@localhost",
        "-c",
        "commit.gpgsign=false",
    ]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Test"]):
        subprocess.run([*git, *arguments], check=True)
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", base, source], check=True)
    for name, requirement in (("wheel", next(base.glob("*.whl"))), ("git", f"git+{source.as_uri()}")):
        subprocess.run(
            [*PIP, "install", *OFFLINE, "--no-compile", "--target", base / name, requirement], check=True
        )
    return base


@pytest.fixture
def crowded(tmp_path):
    (tmp_path / "flows").mkdir()
    for name in ("tasks.py", "schemas.py", "flows/__init__.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module was imported')")
    return tmp_path


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_install_holds_every_module_and_data_file_and_no_bare_name(installed, origin):
    def contents(folder):
        return {
            (str(p.relative_to(folder)), p.read_bytes())
            for p in folder.rglob("*")
            if p.is_file() and "__pycache__" not in p.parts
        }

    wheel = installed / origin
    expected = {name: contents(ROOT / name) for name in PACKAGES}
    assert contents(wheel / "flrcore") == expected["flrcore"]
    assert contents(wheel / "flrwatch") == expected["flrwatch"] | {
        (f"{name}/{file}", data) for name in PACKAGES[2:] for file, data in expected[name]
    }
    assert {path.name for path in wheel.iterdir() if path.suffix != ".dist-info"} == {
        "flrcore",
        "flrwatch",
        "bin",
    }


def test_the_demo_runs_among_a_users_own_modules(served, installed, crowded):
    environment = served.environment | {"PYTHONPATH": str(installed / "git")}
    program = "import flrwatch.cli as c, flrwatch.tasks as t; print(t.__file__); exit(c.main())"
    done = subprocess.run(
        [sys.executable, "-c", program, "demo", "."],
        cwd=crowded,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(installed / "git"))
    assert "1 blind and 2 ok" in done.stdout


def test_a_process_worker_runs_the_wheel_as_deployed_by_0_1_0_and_then_by_this_version(
    served, installed, crowded
):
    folder = Folder(crowded, pair())
    environment = served.environment | {
        "PYTHONPATH": str(installed / "wheel"),
        "FLRWATCH_FILE": str(folder.file),
    }
    with served.connected():
        from prefect.workers.process import ProcessWorker
    # `prefect work-pool create` would make the server fetch this from the internet.
    template = ProcessWorker.get_default_base_job_template()
    served.post("/work_pools/", name="flrwatch", type="process", base_job_template=template)
    prefect = [sys.executable, "-m", "prefect", "--no-prompt"]

    def deploy(text):
        (crowded / "prefect.yaml").write_text(text)
        subprocess.run([*prefect, "deploy", "--all"], cwd=crowded, env=environment, check=True)

    deploy((ROOT / "tests/served/prefect-0.1.0.yaml").read_text())
    quick = environment | {"PREFECT_WORKER_QUERY_SECONDS": "1"}
    del quick["FLRWATCH_FILE"]
    with subprocess.Popen(
        [*prefect, "worker", "start", "--pool", "flrwatch"], cwd=crowded, env=quick
    ) as worker:
        try:
            # The file of 0.1.0 names the monitor file in a parameter, and all its deployments alike.
            triggered = served.trigger(served.deployment("find_changes", "flrwatch"), monitors=["m"])
            assert served.finished(triggered)["type"] == "COMPLETED"
            deploy((ROOT / "prefect.yaml").read_text())
            scheduled = served.scheduled_run(served.deployment("monitor", "flrwatch"))
        finally:
            worker.terminate()
    assert set(folder.sql("FROM runs").run_id) == {triggered, scheduled}
    assert folder.sql("FROM change_points").segment.tolist() == ["moved"]


def test_each_flow_that_0_1_0_deployed_takes_its_file_as_a_parameter(served, tmp_path):
    folder = Folder(tmp_path, pair(days=230))
    more = {"replay": {"until": day(229).date()}, "trial": {"monitor": "m"}}
    with served.connected():
        for deployment in yaml.safe_load((ROOT / "tests/served/prefect-0.1.0.yaml").read_text())[
            "deployments"
        ]:
            module, _, name = deployment["entrypoint"].rpartition(".")
            flow = getattr(import_module(module), name)
            assert flow(file=str(folder.file), **more.get(name, {}), return_state=True).is_completed()
