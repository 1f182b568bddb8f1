"""A real two-worker Dask cluster gives the same tables, also when a worker is killed."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from distributed import Client, LocalCluster
from support import Folder, assert_same_tables, pair, wait_for

pytestmark = pytest.mark.xdist_group("served")
OTHERS = [{"name": f"w{window}", "window": window, "grid": window // 5} for window in (60, 70, 80)]


@pytest.fixture(scope="module")
def readings():
    return pair(days=260)


@pytest.fixture(scope="module")
def expected(readings, tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("direct"), readings, others=OTHERS)
    folder.run()
    return folder.tables()


def test_a_local_cluster(served, tmp_path, readings, expected):
    folder = Folder(tmp_path, readings, others=OTHERS, top={"dask": "local"})
    assert served.flrwatch("run", folder.file) == 0
    assert_same_tables(folder.tables(), expected)


def test_a_scheduler_without_workers_fails_the_run(served, tmp_path, readings, monkeypatch, capsys):
    with served.connected(), LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        monkeypatch.setattr("flrwatch.flows.cluster.MINUTES_WITHOUT_WORKER", 0.01)
        folder = Folder(tmp_path, readings, others=OTHERS, top={"dask": cluster.scheduler_address})
        assert served.flrwatch("run", folder.file) == 1
    assert "has had no worker for 0.01 minutes" in capsys.readouterr().err
    assert folder.sql("FROM health").state.tolist() == ["failed"] * 4


def test_a_scheduler_that_loses_a_worker(served, tmp_path, readings, expected):
    worker = [
        sys.executable,
        "-m",
        "distributed.cli.dask_worker",
        "--no-nanny",
        "--no-dashboard",
        "--nthreads",
        "1",
    ]
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        folder = Folder(tmp_path, readings, others=OTHERS, top={"dask": cluster.scheduler_address})
        worker += [cluster.scheduler_address, "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        victim, survivor = (
            subprocess.Popen([*worker, "--name", name], env=served.environment)
            for name in ("victim", "survivor")
        )
        try:
            client.wait_for_workers(2, timeout=120)
            (doomed,) = (state for state in cluster.scheduler.workers.values() if state.name == "victim")

            def kill_at_work():
                begun = partial(tmp_path.glob, "*.flrwatch/cache/batch-*/smooth")
                wait_for(lambda: list(begun()) and doomed.processing, pause=0.005)
                victim.kill()

            with ThreadPoolExecutor() as pool:
                killed = pool.submit(kill_at_work)
                assert (served.flrwatch("run", folder.file), killed.result()) == (0, None)
        finally:
            for process in (victim, survivor):
                process.kill()
                process.wait()
    assert_same_tables(folder.tables(), expected)
