"""`flrwatch schema`."""

import json

from flrwatch.schemas.project import Project


def schema() -> int:
    print(json.dumps(Project.model_json_schema(), indent=1))
    return 0
