"""`flrwatch check --notify`: a test message to each destination."""

from collections.abc import Sequence

from flrwatch.flows.home import house_secrets
from flrwatch.schemas.errors import DeliveryError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import count


def send_tests(project: Project, monitors: Sequence[Monitor]) -> None:
    from flrwatch.delivery.destinations import destination  # Apprise is slow to load, and seldom needed.

    assert project.file is not None
    house_secrets(project)
    settings, problems = dict.fromkeys(d for m in monitors for d in project.destinations(m)), []
    for setting in settings:
        try:
            destination(setting).test(f"Alerts for {project.file.name} will come here.")
        except DeliveryError as error:
            problems.append(f"{project.name_destination(setting)}: {error}")
    print(f"Sent a test message to {count(len(settings) - len(problems), 'destination')}.")
    if problems:
        raise DeliveryError("\n".join(problems))
