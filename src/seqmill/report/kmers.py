"""The k-mer spectrum, from each sample's histogram."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from seqmill.report.parts import Chart, Curve, Section, axes, barred, ratio, sample_lines, shares

_STEPS_PER_DECADE = 60


def section(histograms: Mapping[str, Path], order: Sequence[str], settings: Mapping[str, Any]) -> Section | None:
    if not histograms:
        return None
    spectra = {
        sample: np.array(path.read_text().split(), float).reshape(-1, 2).T for sample, path in histograms.items()
    }
    kind = f"{settings['k']}-mers" if "k" in settings else "k-mers"
    once = {sample: ratio(kmers[times == 1].sum(), kmers.sum()) for sample, (times, kmers) in spectra.items()}
    columns = [
        barred(f"Distinct {kind}", {sample: int(kmers.sum()) for sample, (_, kmers) in spectra.items()}),
        shares("Seen once", once, f"Of the distinct {kind}"),
    ]
    curves = {sample: _thinned(*spectrum) for sample, spectrum in spectra.items() if spectrum.size}
    lines = sample_lines(curves, order, "%{y:,.3~r} seen %{x:,.0f} times")
    across, up = {"type": "log", "dtick": "D2", "tickformat": "~s"}, {"type": "log", "dtick": 1}
    layout = axes("Times seen", f"Distinct {kind}", across, up | {"exponentformat": "power"})
    note = "Errors make the slope on the left; a peak lies at the genome's depth."
    return Section("K-mers", [Chart(f"Spectrum of {kind}", lines, layout, note, wide=True)], by_sample=columns)


def _thinned(times: np.ndarray, kmers: np.ndarray) -> Curve:
    """Every low count, and means over ever wider bins of the higher ones."""
    steps = np.arange(int(np.log10(times.max() + 1) * _STEPS_PER_DECADE) + 3)
    edges = np.unique(np.append(0, np.floor(10 ** (steps / _STEPS_PER_DECADE))).clip(max=times.max() + 1))
    sums, widths = np.histogram(times, edges, weights=kmers)[0], np.diff(edges)
    return (edges[:-1] + (widths - 1) / 2)[sums > 0], (sums / widths)[sums > 0]
