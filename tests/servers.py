"""Real database servers on loopback, each in a temporary folder. Neither will run as root."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import wait_for

PASSWORD = "p@ss:w/rd-hunter2"
USER = "nobody" if os.geteuid() == 0 else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _program(name, *folders):
    if (found := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))) is None:
        pytest.skip(f"{name} is not installed")
    return Path(found).resolve()


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory(prefix="flrwatch-server-") as folder:
        if USER:
            shutil.chown(folder, USER)
        yield Path(folder)


class Postgres:
    """Its superuser `ann` has the password PASSWORD."""

    def __init__(self, folder):
        self.bin = _program("initdb", *Path("/usr/lib/postgresql").glob("*/bin")).parent
        self.folder, self.port, self.databases = folder, free_port(), 0
        (folder / "password").write_text(PASSWORD)
        self._run(
            "initdb", "-U", "ann", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"
        )
        self.start()

    def _run(self, program, *arguments):
        command = [self.bin / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=USER, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c timezone=Asia/Tokyo -c fsync=off"
        self._run("pg_ctl", "start", "-l", "log", "-o", options)

    def crash(self):
        """Stop it at once, with no checkpoint and no word to its clients."""
        self._run("pg_ctl", "stop", "-m", "immediate")

    def url(self, database, user="ann", password="${PG_SECRET}"):
        return f"postgresql://{user}:{password}@127.0.0.1:{self.port}/{database}"

    def psql(self, database, sql, user="ann", stdin=None):
        """Run SQL through the server's own client, and return its rows as lists of text."""
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", user, "-d", database]
        done = subprocess.run(
            [self.bin / "psql", *address, "-XqAt0", "-v", "ON_ERROR_STOP=1", "-F", "\x1f", "-c", sql],
            input=stdin,
            capture_output=True,
            text=True,
            env={"PGPASSWORD": PASSWORD, "PGTZ": "UTC"},
        )
        assert done.returncode == 0, done.stderr
        return [row.split("\x1f") for row in done.stdout.split("\0")[:-1]]

    def new_database(self):
        self.databases += 1
        self.psql("postgres", f"CREATE DATABASE db{self.databases}")
        return f"db{self.databases}"


@contextmanager
def postgres():
    pytest.importorskip("adbc_driver_postgresql")
    with _folder() as folder:
        server = Postgres(folder)
        try:
            yield server
        finally:
            server.crash()


@contextmanager
def mariadb():
    """Yield the port of a server with the database `meters`, which `ann` may use with the password PASSWORD."""
    pytest.importorskip("pymysql")
    program, port = _program("mariadbd", "/usr/sbin"), free_port()
    with _folder() as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        quiet = {"user": USER, "cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        subprocess.run([_program("mariadb-install-db"), *options, "--skip-test-db"], check=True, **quiet)
        (folder / "init.sql").write_text(
            f"CREATE DATABASE meters;\nGRANT ALL ON meters.* TO ann@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
        )
        options += [f"--port={port}", "--bind-address=127.0.0.1", f"--socket={folder}/socket"]
        options += ["--skip-name-resolve", f"--init-file={folder}/init.sql", f"--log-error={folder}/log.err"]
        with subprocess.Popen([program, *options], **quiet) as server:
            try:
                log = folder / "log.err"
                wait_for(lambda: log.exists() and "ready for connections" in log.read_text(), 60, 0.1)
                yield port
            finally:
                server.kill()
