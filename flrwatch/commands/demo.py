"""`flrwatch demo`: a small fleet's load against temperature, with lasting changes, a short fault and dead meters."""

from contextlib import redirect_stdout, suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import duckdb

from flrwatch.commands import demo_fleet as fleet
from flrwatch.commands.forget import forget
from flrwatch.commands.status import show
from flrwatch.commands.updating import update
from flrwatch.report import report_path
from flrwatch.schemas.errors import FlrwatchError, MonitorFileError
from flrwatch.schemas.project import load
from flrwatch.store.connection import WRITABLE, attached

FILE = "monitors.yaml"
MARK = "# Written by `flrwatch demo`."
MONITORS = """\
{mark}
database: readings.duckdb
monitors:
  - name: load_vs_temperature
    source: {{table: readings}}
    time: ts
    by: [site]
    x: {{value: temperature, unit: °C}}
    y: {{value: load, unit: kW, worse: above, price: 0.25 EUR}}
    reference: {{from: {first}, to: {last}}}
    window: 90
    every: 7
    tolerance: 5% of mean
    schedule: 0 6 * * *
"""
PLANTED = """\
Simulated two years of hourly readings for six buildings, and planted these faults:
  north    has charged vans since {}, most of them in the evening;
  school   has been open at weekends since {}, and has left its lights on at night since {};
  harbour  left its plant running at night from {} to {};
  library  has a meter that has read zero since {};
  mill     lost its thermometer on {}.
Running the monitor...
"""
QUERY = "SELECT rank, segment, kind, gap_per_day, cost_per_day FROM worklist"


def demo(folder: Path, direct: bool) -> int:
    today = datetime.now(UTC).date()
    earlier = (folder / FILE).read_bytes() if (folder / FILE).is_file() else None
    file = write_demo(folder, today)
    days = fleet.CHANGE_DAY, fleet.WEEKENDS_DAY, fleet.SECOND_DAY, fleet.FAULT_DAYS[0], fleet.FAULT_DAYS[-1]
    ago = [*(fleet.DAYS - day for day in days), fleet.ZERO_DAYS, fleet.SILENT_DAYS]
    print(PLANTED.format(*(today - timedelta(days) for days in ago)), flush=True)
    project = load(file)
    if earlier not in (None, project.text):
        # An earlier day's demo has its readings on other dates, and the history would keep them.
        with suppress(FlrwatchError), redirect_stdout(None):
            forget(file, None, [project.monitors[0].name], [], None, None, None)
    if not update(project, [], None, direct):
        return 1
    show(file, project, [])
    print(f"\nThe monitor is {file}. Try this on {folder / 'results.duckdb'}:\n  {QUERY};")
    print(f"\nNow open {report_path(project.results_path)} in a browser.")
    return 0


def write_demo(folder: Path, today: date | None = None) -> Path:
    """Write the readings up to `today` and the monitor file, replacing only an earlier demo's."""
    file, database = folder / FILE, folder / "readings.duckdb"
    is_ours = file.is_file() and file.read_bytes().startswith(MARK.encode())
    taken = [path for path in (file, database, folder / "results.duckdb") if path.exists() and not is_ours]
    if taken or folder.is_file():
        raise MonitorFileError(
            f"{(taken or [folder])[0]} exists and is not a demo's; give the demo a new folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    first = (today or datetime.now(UTC).date()) - timedelta(fleet.DAYS)
    last = first + timedelta(fleet.REFERENCE_DAYS - 1)
    try:
        with attached(database, WRITABLE) as con:
            file.write_text(MONITORS.format(mark=MARK, first=first, last=last), encoding="utf-8")
            con.register("simulated", fleet.readings(first))
            con.execute("CREATE OR REPLACE TABLE readings AS FROM simulated")
    except duckdb.IOException as error:
        raise FlrwatchError(f"cannot write {database}; if it is open elsewhere, close it: {error}") from None
    return file
