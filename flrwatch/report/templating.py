"""The report's templates. Whatever goes into one is escaped."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from pydantic_core import to_json

CODE = re.compile("`([^`]+)`")
STEP = Markup('<p>{}: <code class="command">{}</code></p>')
FILTERS = {
    "with_code": lambda text: Markup(CODE.sub(r"<code>\1</code>", str(escape(text)))),
    "step": lambda line: STEP.format(*line.split(": ", 1)),
    # Within a script element only "<" means anything to HTML. Jinja's own `tojson` is slower.
    "json": lambda data: Markup(to_json(data, inf_nan_mode="null").decode().replace("<", "\\u003c")),
}
templates = Environment(
    loader=PackageLoader("flrwatch.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.filters |= FILTERS
