"""Coverage, from each sample's mean depth in windows. One file is in memory at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from seqmill.report.parts import FEW, Chart, Curve, Section, axes, barred, label, rounded, sample_lines

_BINS = 400
_STEPS = 100
_MOST_NAMED = 40
_MAP_PIXELS = 680
_COLUMNS = {"contig": pa.string(), "start": pa.int64(), "end": pa.int64(), "depth": pa.float64()}


class Depth(NamedTuple):
    mean: float
    contigs: tuple[tuple[str, int], ...]  # the name and length of those wide enough to be named; others have ""
    along: np.ndarray  # the mean in equal bins of the contigs end to end
    at_least: Curve  # depths, and the share of the genome in windows that reach each


def section(windows: Mapping[str, Path], order: Sequence[str]) -> Section | None:
    depths = {sample: _depth(path) for sample, path in windows.items() if path.stat().st_size}
    if not depths:
        return None
    means = barred("Depth", {sample: depth.mean for sample, depth in depths.items()}, _times, "Mean over all contigs")
    curves = sample_lines({s: depth.at_least for s, depth in depths.items()}, order, "%{y:.1%} at %{x:.3~r}x or more")
    layout = axes("Mean depth of a window", "Share of the genome", {"rangemode": "tozero"}, {"tickformat": ".0%"})
    along = _along(depths, order)
    reach = Chart("Covered at least so deeply", curves, layout, wide=along.wide)
    return Section("Coverage", [along, reach], by_sample=[means])


def _times(depth: float) -> str:
    return f"{depth:,.1f}x" if depth >= 1 else "<0.01x" if 0 < depth < 0.01 else f"{depth:.2g}x"


def _depth(path: Path) -> Depth:
    table = csv.read_csv(
        path,
        csv.ReadOptions(column_names=list(_COLUMNS)),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=_COLUMNS),
    )
    starts, ends, depths = (table[name].to_numpy() for name in ("start", "end", "depth"))
    widths = ends - starts
    edges, bases = np.append(0, np.cumsum(widths)), np.append(0, np.cumsum(widths * depths))
    cuts = np.linspace(0, edges[-1], _BINS + 1)
    along = np.diff(np.interp(cuts, edges, bases)) / np.diff(cuts)

    firsts = np.flatnonzero(starts == 0)
    contigs: list[tuple[str, int]] = []
    lengths = np.diff(edges[firsts], append=edges[-1]).tolist()
    for name, length in zip(table["contig"].take(firsts).to_pylist(), lengths, strict=True):
        if length * 2 * _MOST_NAMED < edges[-1]:
            name, length = "", length + (contigs.pop()[1] if contigs and not contigs[-1][0] else 0)
        contigs.append((name, length))

    rising = np.argsort(depths)
    below = np.append(0, np.cumsum(widths[rising])) / edges[-1]
    covered = depths[depths > 0]
    deepest = 1.1 * np.quantile(covered, 0.99) if len(covered) else 1  # a few piles go far higher
    levels = np.linspace(0, deepest, _STEPS)
    reaching = 1 - below[np.searchsorted(depths[rising], levels)]
    return Depth(bases[-1] / edges[-1], tuple(contigs), along, (levels, reaching))


def _along(depths: Mapping[str, Depth], order: Sequence[str]) -> Chart:
    """Lines for a few samples, and a map for many."""
    contigs = Counter(depth.contigs for depth in depths.values()).most_common(1)[0][0]
    alike = {sample: depth for sample, depth in depths.items() if depth.contigs == contigs}
    edges = np.cumsum([0, *(length for _, length in contigs)])
    centres = (np.arange(_BINS) + 0.5) * edges[-1] / _BINS
    genome: dict[str, Any] = {"range": [0, int(edges[-1])], "showgrid": False}
    if len(contigs) > 1:
        genome |= {"tickvals": rounded((edges[1:] + edges[:-1]) / 2), "ticktext": [label(name) for name, _ in contigs]}
    title = label(contigs[0][0]) if len(contigs) == 1 else ""
    border = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": "#c6cfd9", "width": 1}}
    borders = [border | {"x0": edge, "x1": edge} for edge in edges[1:-1].tolist()]
    note = f"{len(depths) - len(alike)} more, with other contigs, are not drawn." if len(alike) < len(depths) else ""
    if len(order) <= FEW:
        lines = sample_lines({sample: (centres, depth.along) for sample, depth in alike.items()}, order, "%{y:.3~r}x")
        layout = axes(title, "Mean depth", genome, {"rangemode": "tozero"}, shapes=borders)
        return Chart("Along the genome", lines, layout, note, wide=len(contigs) > FEW)
    heat = {
        "type": "heatmap",
        "x": rounded(centres),
        "y": list(map(label, alike)),
        "z": [(depth.along / (depth.mean or 1)).round(2).tolist() for depth in alike.values()],
        "zmin": 0,
        "zmax": 2,
        "colorscale": [[0, "#2a6fb0"], [0.5, "#f7f7f7"], [1, "#c0404b"]],
        "colorbar": {"thickness": 10, "outlinewidth": 0, "ticksuffix": "x"},
        "hovertemplate": "<b>%{y}</b><br>%{z}x its mean<extra></extra>",
    }
    rows = {"type": "category", "autorange": "reversed", "visible": len(alike) <= _MOST_NAMED, "showgrid": False}
    layout = axes(title, "", genome | {"ticks": ""}, rows, shapes=borders, height=_MAP_PIXELS)
    return Chart("Along the genome", [heat], layout, f"A row for each sample, against its own mean. {note}", wide=True)
