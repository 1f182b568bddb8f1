"""The `flrwatch` command. Each subcommand is the function of its name in its module of `flrwatch.commands`."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence
from datetime import date, datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from flrwatch.schemas.errors import FlrwatchError, MonitorFileError

EXIT_STATUS = """exit status: 0 done; 1 a monitor, the run or an alert's delivery failed; 2 bad usage or a bad
monitor file; under --fail-on-alarm, 3 an open incident and 4 a blind segment"""


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"`{text}` is not a date such as 2024-06-30 or 2024-06-30T12:00"
        ) from None


def _words(text: str) -> str:
    """Under an ASCII locale, Python leaves an accented name undecoded."""
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _day(text: str) -> date | int:
    """Read a curve's number, a day, or a time of day."""
    return int(text) if text.isdecimal() else _moment(text) if ":" in text else _moment(text).date()


# An option's type follows from its placeholder. One with no placeholder is a flag.
TYPES = {"FILE": Path, "PATH": Path, "DIR": Path, "SOURCE": str, "DATE": _day, "TIME": _moment, "N": int}
SHARED = {
    "file": ("FILE", "the monitor file"),
    "--results": ("PATH", "use this results file instead of the file's own"),
    "--monitor": ("NAME", "only this monitor; may be repeated"),
    "--segment": ("NAME", "only this segment; may be repeated"),
    "--event": ("ID", "the open incidents of this fleet-wide event"),
    "--as-of": ("TIME", "take the start of this day, or this time, as now"),
    "--direct": ("", "run the same steps without Prefect"),
}
REPEATED: dict[str, dict[str, Any]] = {
    f"--{name}": {"dest": f"{name}s", "action": "append", "default": []} for name in ("monitor", "segment")
}
# The forms in the Prefect UI share these commands, which return their lines in place of an exit status.
IN_FLOWS = ("acknowledge", "adopt")


def _add(parser: argparse.ArgumentParser, flags: str, placeholder: str, about: str, **more: Any) -> None:
    if placeholder:
        more |= {"metavar": placeholder, "type": TYPES.get(placeholder, _words)}
    else:
        more |= {"action": "store_true"}
    parser.add_argument(*flags.split(), help=about, **more)


def parser() -> argparse.ArgumentParser:
    about = "Says whether the relation between two series of curves has moved by more than a tolerance."
    root = argparse.ArgumentParser(prog="flrwatch", description=about, epilog=EXIT_STATUS)
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, shared: str = "") -> Callable[..., None]:
        """Add a command with these shared options, and return a function that adds one of its own."""
        added = commands.add_parser(name, help=about, description=about[0].upper() + about[1:] + ".")
        for flag in shared.split():
            _add(added, flag, *SHARED[flag], **REPEATED.get(flag, {}))
        return partial(_add, added)

    updating, chosen = "file --results --monitor --as-of --direct", "file --results --monitor --segment"
    add = command("demo", "simulate readings with known faults, and run on them", "--direct")
    add("folder", "DIR", "where to put the demo's files")

    add = command("init", "draft a monitor file from a table or file")
    add("source", "SOURCE", "a CSV, Parquet, xlsx or DuckDB file, or a server's URL")
    add("--table", "NAME", "the table or sheet, if SOURCE has several")
    add("-o --output", "FILE", "write the draft here, not to the screen")

    add = command("check", "report on the curves and the reference; write nothing", "file --monitor")
    add("--notify", "", "also send a test message to each `notify`")

    add = command("plan", "say how soon a change alarms, and what a window can confirm", "file --monitor")
    add("--segment", "NAME", "plan for this segment, and not for a few typical ones")

    add = command("run", "evaluate every window that is new or whose readings changed", updating)
    add("--full", "", "read the whole source, whatever `lookback` says")
    add("--keep-history", "", "accept an edit of how the source is read; older readings stay as they are")
    add("--fail-on-alarm", "", "exit with 3 if an incident needs action, or else 4 if a segment is blind")

    command("changes", "date every change above the tolerance, into the table change_points", updating)

    add = command("status", "say what is wrong, and list the segments, worst first", chosen)
    add("--all", "", "list every segment", dest="everything")

    add = command("report", "write the results as one HTML file", chosen)
    add("-o --output", "FILE", "by default, beside the results")
    add("--most", "N", "draw every chart of each monitor's N worst segments", default=100)

    command("schema", "print the JSON Schema of a monitor file, for editors")

    add = command("serve", "run the schedules, and offer the flows in the Prefect UI", "file")
    add("--port", "N", "for a server of its own; by default 4200, or any that is free")

    add = command("acknowledge", "mark open incidents as seen", f"{chosen} --event")
    add("--incident", "ID", "only the one with this incident_id")
    add("--note", "TEXT", "what was found or done", default="")

    add = command("adopt", "take a new period as the reference, keeping the history", f"{chosen} --event")
    add("--from", "DATE", "its first day, or time", dest="first", required=True)
    add("--to", "DATE", "its last day, or time", dest="last", required=True)

    add = command("forget", "remove a monitor, a segment, an interval or a run from the history", chosen)
    add("--from", "DATE", "the interval's first day", dest="first")
    add("--to", "DATE", "its last day", dest="last")
    add("--run", "RUN_ID", "what this run added or replaced", dest="run_id")
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = vars(parser().parse_args(arguments))
    name = options.pop("command")
    # Batches already use every core, and idle BLAS threads spin. This must precede importing numpy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most objects that a command makes are modules and live to its end, so collecting them is wasted.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    log, handler = logging.getLogger("flrwatch"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    log.propagate = False
    try:
        module = import_module(f"flrwatch.{'flows' if name in IN_FLOWS else 'commands'}.{name}")
        outcome: int | list[str] = getattr(module, name)(**options)
        if isinstance(outcome, list):
            print(*outcome, sep="\n")
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (FlrwatchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, MonitorFileError) else 1
    except KeyboardInterrupt:
        print("Interrupted. The results are as the last finished run left them.", file=sys.stderr)
        return 130
    finally:
        log.removeHandler(handler)
    return outcome if isinstance(outcome, int) else 0
