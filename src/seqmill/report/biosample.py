"""BioSample counts by package, year and organism, from the Parquet tables."""

from pathlib import Path

from seqmill.biosample.tables import METADATA, SAMPLES
from seqmill.report import text
from seqmill.report.parts import Chart, Section, axes, ranking
from seqmill.search.tables import sql

_TOP = 12


def section(folder: Path) -> Section:
    files = {
        name: folder / f"{table}.parquet" / "*.parquet"
        for name, table in (("described", METADATA), ("dated", SAMPLES.main))
    }
    with sql(**files) as database:
        packages, organisms = (
            database.execute(
                f"select coalesce({column}, '(none)'), count() from described group by 1 order by 2 desc, 1"
            ).fetchall()
            for column in ("package", "taxonomy_name")
        )
        years = dict(
            database.execute("select year(publication_date), count() from dated group by 1 order by 1").fetchall()
        )
    undated = years.pop(None, 0)
    bars = {"type": "bar", "x": list(years), "y": list(years.values()), "hovertemplate": "%{x}: %{y:,}<extra></extra>"}
    layout = axes("", "BioSamples", {"tickformat": "d", "showgrid": False, "dtick": 1 + len(years) // 25})
    charts = [
        ranking("By package", packages[:_TOP], "samples", _rest(packages)),
        ranking("By organism", organisms[:_TOP], "samples", _rest(organisms)),
        Chart("By year of publication", [bars], layout, f"{undated:,} have no date." if undated else "", wide=True),
    ]
    return Section("BioSamples", charts, headlines={"BioSamples": text.count(sum(count for _, count in packages))})


def _rest(counts: list[tuple[str, int]]) -> str:
    rest = counts[_TOP:]
    return f"{sum(count for _, count in rest):,} more are of {len(rest):,} others." if rest else ""
