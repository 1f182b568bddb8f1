"""The product as installed from a wheel or a git URL, among a user's own modules of the same names."""

import json
import shutil
import subprocess
import sys
from datetime import date

import pytest
from support import ROOT, query

from flrwatch.commands.demo import write_demo

pytestmark = pytest.mark.xdist_group("served")
PACKAGES = ("flrcore", "flrwatch", "flows", "schemas", "tasks")
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
NAME = "load_vs_temperature"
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
        subprocess.run([*PIP, "install", *OFFLINE, "--target", base / name, requirement], check=True)
    return base


@pytest.fixture
def crowded(tmp_path):
    (tmp_path / "flows").mkdir()
    for name in ("tasks.py", "schemas.py", "flows/__init__.py"):
        (tmp_path / name).write_text("raise SystemExit('the wrong module was imported')")
    return tmp_path


def test_the_wheel_holds_every_module_and_data_file_and_no_bare_name(installed):
    def contents(folder):
        return {
            str(p.relative_to(folder))
            for p in folder.rglob("*")
            if p.is_file() and "__pycache__" not in p.parts
        }

    wheel = installed / "wheel"
    expected = {name: contents(ROOT / name) for name in PACKAGES}
    assert contents(wheel / "flrcore") == expected["flrcore"]
    assert contents(wheel / "flrwatch") == expected["flrwatch"] | {
        f"{name}/{file}" for name in PACKAGES[2:] for file in expected[name]
    }
    assert {path.name for path in wheel.iterdir() if path.suffix != ".dist-info"} == {
        "flrcore",
        "flrwatch",
        "bin",
    }


@pytest.mark.parametrize(("origin", "options"), [("wheel", []), ("git", ["--direct"])])
def test_the_demo_runs_among_a_users_own_modules(served, installed, crowded, origin, options):
    environment = served.environment | {"PYTHONPATH": str(installed / origin)}
    program = "import flrwatch.cli as c, flrwatch.tasks as t; print(t.__file__); exit(c.main())"
    done = subprocess.run(
        [sys.executable, "-c", program, "demo", ".", *options],
        cwd=crowded,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(str(installed / origin))
    assert "1 blind and 2 ok" in done.stdout


def test_a_process_worker_runs_the_wheel_as_deployed_by_0_1_0_and_then_by_this_version(
    served, installed, crowded
):
    environment = served.environment | {
        "PYTHONPATH": str(installed / "wheel"),
        "FLRWATCH_FILE": str(write_demo(crowded)),
    }
    served.post(
        "/work_pools/", name="flrwatch", type="process", base_job_template=process_template(environment)
    )
    prefect = [sys.executable, "-m", "prefect", "--no-prompt"]

    def deploy(text):
        (crowded / "prefect.yaml").write_text(text)
        subprocess.run([*prefect, "deploy", "--all"], cwd=crowded, env=environment, check=True)

    deploy((ROOT / "tests/served/prefect-0.1.0.yaml").read_text())
    quick = environment | {"PREFECT_WORKER_QUERY_SECONDS": "2"}
    del quick["FLRWATCH_FILE"]
    with subprocess.Popen(
        [*prefect, "worker", "start", "--pool", "flrwatch"], cwd=crowded, env=quick
    ) as worker:
        try:
            # The file of 0.1.0 names the monitor file in a parameter, and all its deployments alike.
            forms = {"monitor": {}, "replay": {"until": str(date.today())}, "trial": {"monitor": NAME}}
            for name, form in forms.items():
                run = served.trigger(served.deployment(name, "flrwatch"), **form)
                assert served.finished(run)["type"] == "COMPLETED"
            served.client.delete(f"/deployments/{served.deployment('find_changes', 'flrwatch')['id']}")
            deploy((ROOT / "prefect.yaml").read_text())
            triggered = served.trigger(served.deployment("find_changes", "flrwatch"), monitors=[NAME])
            assert served.finished(triggered)["type"] == "COMPLETED"
            scheduled = served.scheduled_run(served.deployment("monitor", "flrwatch"))
        finally:
            worker.terminate()
    assert {triggered, scheduled} <= set(query(crowded / "results.duckdb", "FROM runs").run_id)
    changed = set(query(crowded / "results.duckdb", "FROM change_points").segment)
    assert changed - {"library"} == {"north", "school", "harbour"}


def process_template(environment):
    """`prefect work-pool create` would make the server fetch this from the internet."""
    program = (
        "import json; from prefect.workers.process import ProcessWorker; "
        "print(json.dumps(ProcessWorker.get_default_base_job_template()))"
    )
    return json.loads(subprocess.check_output([sys.executable, "-c", program], env=environment))
