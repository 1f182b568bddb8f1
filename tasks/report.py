"""Keep the report up to date."""

from flrwatch.pipeline.run import Run
from flrwatch.report import refresh_report


def report(run: Run) -> None:
    """Write the report beside the results. A run never fails for want of it."""
    if run.official and run.workspace.results.exists():
        run.about_report = refresh_report(run.project)
