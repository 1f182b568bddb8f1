"""The `flrwatch` command. Each subcommand is the function of its name in its module of `flrwatch.commands`."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from datetime import date, datetime
from importlib import import_module
from pathlib import Path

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


OPTIONS = {
    "file": {"type": Path, "metavar": "FILE", "help": "the monitor file"},
    "--results": {"type": Path, "metavar": "PATH", "help": "use this results file instead of the file's own"},
    "--monitor": {
        "dest": "monitors",
        "type": _words,
        "action": "append",
        "default": [],
        "metavar": "NAME",
        "help": "only this monitor; may be repeated",
    },
    "--segment": {
        "dest": "segments",
        "type": _words,
        "action": "append",
        "default": [],
        "metavar": "NAME",
        "help": "only this segment; may be repeated",
    },
    "--event": {"type": _words, "metavar": "ID", "help": "the open incidents of this fleet-wide event"},
    "--as-of": {
        "type": _moment,
        "metavar": "DATE",
        "help": "take the start of this day, or this time, as now",
    },
    "--direct": {"action": "store_true", "help": "run the same steps without Prefect"},
}


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="flrwatch",
        description="Says whether the relation between two series of curves has moved by more than a tolerance.",
        epilog=EXIT_STATUS,
    )
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, about: str, *shared: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=about, description=about[0].upper() + about[1:] + ".")
        for option in shared:
            added.add_argument(option, **OPTIONS[option])  # type: ignore[arg-type]
        return added

    demo = command(
        "demo", "simulate readings with a known change, run on them and show the outcome", "--direct"
    )
    demo.add_argument("folder", type=Path, metavar="DIR", help="where to put the demo's files")

    init = command("init", "draft a monitor file from a table or file")
    init.add_argument(
        "source", metavar="SOURCE", help="a CSV, Parquet, xlsx or DuckDB file, or a server's URL"
    )
    init.add_argument(
        "--table", type=_words, metavar="NAME", help="the table or sheet, if SOURCE has several"
    )
    init.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write the draft here, not to the screen"
    )

    check = command(
        "check", "read the sources and report on curves and reference; write nothing", "file", "--monitor"
    )
    check.add_argument("--notify", action="store_true", help="also send a test message to each `notify`")

    plan = command(
        "plan", "say how soon a change alarms, and what a window can detect and confirm", "file", "--monitor"
    )
    plan.add_argument("--segment", type=_words, help="plan for this segment, and not for a few typical ones")

    updating = ("file", "--results", "--monitor", "--as-of", "--direct")
    run = command("run", "evaluate every window that is new or whose readings changed", *updating)
    run.add_argument("--full", action="store_true", help="read the whole source, whatever `lookback` says")
    run.add_argument(
        "--keep-history",
        action="store_true",
        help="accept an edit of how the source is read, and keep older readings as they were read",
    )
    run.add_argument(
        "--fail-on-alarm",
        action="store_true",
        help="exit with status 3 if an incident is open and not acknowledged, or else 4 if a segment is blind",
    )

    command("changes", "date every change above the tolerance, into the table change_points", *updating)

    chosen = ("file", "--results", "--monitor", "--segment")
    status = command("status", "say what is wrong, and list the segments, worst first", *chosen)
    status.add_argument("--all", dest="everything", action="store_true", help="list every segment")

    report = command("report", "write the results as one HTML file", *chosen)
    report.add_argument("-o", "--output", type=Path, metavar="FILE", help="by default, beside the results")
    report.add_argument(
        "--most",
        type=int,
        default=100,
        metavar="N",
        help="draw every chart of each monitor's N worst segments",
    )

    command("schema", "print the JSON Schema of a monitor file, for editors")

    serve = command("serve", "run the schedules, and offer the flows in the Prefect UI", "file")
    serve.add_argument(
        "--port", type=int, help="for a server of its own; by default 4200, or any that is free"
    )

    acknowledge = command("acknowledge", "mark open incidents as seen", *chosen, "--event")
    acknowledge.add_argument(
        "--incident", type=_words, metavar="ID", help="only the one with this incident_id"
    )
    acknowledge.add_argument("--note", type=_words, default="", help="what was found or done")

    adopt = command("adopt", "take a new period as the reference, keeping the history", *chosen, "--event")
    adopt.add_argument(
        "--from", dest="first", type=_day, required=True, metavar="DATE", help="its first day, or time"
    )
    adopt.add_argument(
        "--to", dest="last", type=_day, required=True, metavar="DATE", help="its last day, or time"
    )

    forget = command("forget", "remove a monitor, a segment, a stretch or a run from the history", *chosen)
    forget.add_argument("--from", dest="first", type=_day, metavar="DATE", help="the stretch's first day")
    forget.add_argument("--to", dest="last", type=_day, metavar="DATE", help="its last day")
    forget.add_argument("--run", dest="run_id", metavar="RUN_ID", help="what this run added or replaced")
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
        status: int = getattr(import_module(f"flrwatch.commands.{name}"), name)(**options)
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
    return status
