"""The report's templates. Whatever goes into one is escaped."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

templates = Environment(
    loader=PackageLoader("flrwatch.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters["with_code"] = lambda text: Markup(
    re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text)))
)
templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
