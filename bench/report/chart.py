from collections.abc import Sequence
from pathlib import Path

import jinja2

from bench.report.results import Row, rounded
from bench.systems import SYSTEMS


def as_svg(rows: Sequence[Row]) -> str:
    """A small bar chart for each row, which must have a target."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string(Path(__file__).with_name("chart.svg.jinja").read_text())
    return template.render(rows=rows, systems=list(SYSTEMS), rounded=rounded)
