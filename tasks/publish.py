"""Copy the results to Postgres. A failure loses nothing: `notify` announces it, and the next run catches up."""

from flrwatch.pipeline.run import Run
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.servers.publishing import publish_results


def publish(run: Run) -> None:
    if run.official:
        try:
            publish_results(run.project)
        except (FlrwatchError, OSError) as error:
            run.unpublished = str(error)
