"""Templates that escape everything, and numbers as people read them. The workbench shares these."""

from datetime import datetime
from pathlib import Path

import jinja2
from markupsafe import Markup

PALETTE = ("#2a6fb0", "#c9611b", "#2b8a6b", "#a2478f", "#c0404b", "#6a5bc2", "#8a7422", "#207f96", "#5d7f2b", "#7a6456")


def count(value: float) -> str:
    return f"{value:,.0f}"


def short_count(value: float) -> str:
    return count(value) if value < 1e7 else f"{value / 1e6:.1f}M" if value < 999.95e6 else f"{value / 1e9:,.2f}G"


def percent(share: float) -> str:
    """Only none and all are shown as 0.0% and 100.0%."""
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def evalue(value: float) -> str:
    return f"{value:.1e}" if 0 < value < 0.001 else f"{value:.2g}"


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def size(octets: float) -> str:
    power = min(4, (len(str(round(octets))) - 1) // 3)
    value = octets / 1000**power
    return f"{value:.{1 if power and value < 10 else 0}f} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


def moment(time: datetime) -> Markup:
    local = time.astimezone()
    return Markup('<time title="{}">{}</time>').format(f"{local:%c %Z}", f"{local:%Y-%m-%d %H:%M}")


def environment(folder: Path) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {each.__name__: each for each in (percent, evalue, duration, size, moment)} | {"n": count}
    return templates
