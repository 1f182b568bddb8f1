"""What is kept of a monitor file outside the store, for when the file or the store cannot be used."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from flrwatch.delivery.secrets import with_passwords, without_passwords
from flrwatch.digests import digest
from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.limits import MAX_FILE_BYTES
from flrwatch.schemas.project import Project, load_text
from flrwatch.store.names import file_of
from flrwatch.store.workspace import Workspace

VARYING = re.compile(r"\b(\d+|[0-9a-f-]{8,})\b")


class Unrecorded(BaseModel):
    """A run that is not in the store. The next one that gets there records it."""

    run_id: str
    started_at: datetime
    error: str = "the run was killed or interrupted"
    told: list[str] = []
    """The monitors whose destinations heard of its failure."""


def is_same_failure(one: str, other: str) -> bool:
    """Compare two reasons without their numbers and ids, such as a process's, which differ from run to run."""
    return VARYING.sub("", one) == VARYING.sub("", other)


@dataclass(frozen=True)
class Journal:
    folder: Path
    file: Path

    @classmethod
    def of(cls, workspace: Workspace, file: Path) -> Self:
        return cls(workspace.journals / digest(file_of(workspace, file)), file)

    def note(self, run: Unrecorded) -> None:
        """Write in the first folder that takes it. With a full disk, the run must still get as far as saying so."""
        for folder in self._folders():
            with suppress(OSError):
                if folder != self.folder:
                    folder.mkdir(0o700, parents=True, exist_ok=True)
                elif folder.parents[1].exists():  # Results that were refused get no workspace.
                    folder.mkdir(parents=True, exist_ok=True)
                (folder / f"{run.run_id}.json").write_text(run.model_dump_json(), "utf-8")
                return

    def unrecorded(self) -> list[Unrecorded]:
        """List the runs that the store lacks, oldest first. A run's last note is the one that counts."""
        runs = {}
        for path in self._notes():
            with suppress(OSError, ValueError):
                runs[path.name] = Unrecorded.model_validate_json(path.read_bytes())
        return sorted(runs.values(), key=lambda run: run.started_at)

    def clear(self) -> None:
        for path in self._notes():
            path.unlink()

    def _notes(self) -> list[Path]:
        return [path for folder in self._folders() for path in folder.glob("*.json")]

    def _folders(self) -> list[Path]:
        """List the workspace's folder, and then this user's own, for when the workspace is read-only or full."""
        user = os.getuid() if hasattr(os, "getuid") else 0
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        folders = [self.folder]
        for base in filter(os.path.isabs, (state, os.environ.get("TMPDIR") or "/tmp")):
            with suppress(OSError):
                spare = Path(base, f"flrwatch-{user}-{digest(str(self.folder))}")
                # Anyone may make a folder in /tmp, and notes in it would silence alerts.
                folders += [spare] if not os.path.lexists(spare) or spare.lstat().st_uid == user else []
        return folders

    def keep(self, project: Project) -> None:
        """Keep the file's text, without passwords. Only its owner may read it, since an address may be a secret too."""
        draft = self.folder / "draft"
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            draft.touch(0o600)
            draft.write_bytes(without_passwords(project.text))
            draft.replace(self.folder / "last-good.yaml")

    def last_good(self, results: Path) -> Project | None:
        """Load the project as a run last read it, with the passwords that the file still has."""
        with suppress(OSError, MonitorFileError):
            kept = (self.folder / "last-good.yaml").read_bytes()
            return load_text(with_passwords(kept, _text(self.file)), self.file, results)
        return None


def last_good(file: Path, results: Path | None) -> Project | None:
    """Find the last good project of a file that no longer parses, in which any value may be that of `results`."""
    file = file.expanduser().absolute()
    text = _text(file).decode(errors="replace")
    values = [value.strip(" '\"") for value in re.findall(r"[: ]([^:#,{}\r\n]+)", text)]
    for value in [results.absolute()] if results else dict.fromkeys([*values, "results.duckdb"]):
        with suppress(OSError, ValueError, RuntimeError):
            path = file.parent / Path(value).expanduser()
            if project := Journal.of(Workspace(path), file).last_good(path):
                return project
    return None


def _text(file: Path) -> bytes:
    with suppress(OSError), file.open("rb") as stream:
        return stream.read(MAX_FILE_BYTES)
    return b""
