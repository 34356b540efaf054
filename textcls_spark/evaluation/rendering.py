"""HTML from the templates, with all text escaped. Pages without charts need only this module."""

from collections import Counter
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

_MAX_SHOWN_CLASSES = 20


def render_template(template_name: str, **context: Any) -> str:
    loader = PackageLoader("textcls_spark.evaluation", "templates")
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": "{:.1%}".format, "count": "{:,}".format}
    return environment.get_template(template_name).render(context)


def render_drift(records: dict[str, dict[str, Any]]) -> str:
    """`records` are those of `predict`, by date. Earlier releases' have fewer fields."""
    total_shares = Counter[str]()
    for record in records.values():
        total_shares.update(record["drift"]["class_shares"]["now"])
    classes = [name for name, _ in total_shares.most_common(_MAX_SHOWN_CLASSES)]
    return render_template("drift.html", records=records, classes=classes)
