"""Counts of bases and errors, and the qualities that they imply."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqmill.formats.bam.record import HIGHEST_QUALITY
from seqmill.formats.sam.header import Header
from seqmill.reads.preprocess.recalibrate.covariates import LOWEST_QUALITY, QUALITIES, Covariates

HIGHEST_EMPIRICAL = 60
FARTHEST_FROM_PRIOR = 40
MOST_OBSERVATIONS = 2**31 - 2
OBSERVATIONS, ERRORS = 0, 1  # the last axis of all counts


class Group(NamedTuple):
    """One read group's rows."""

    reported: float  # the quality of its mean reported error rate
    total: np.ndarray
    by_quality: np.ndarray
    by_slot: np.ndarray  # by quality and slot

    @classmethod
    def counted(cls, by_slot: np.ndarray, covariates: Covariates) -> "Group":
        by_quality = by_slot[:, : covariates.no_context + 1].sum(axis=1)
        observations = by_quality[:, OBSERVATIONS]
        rate = observations @ 10 ** (-np.arange(QUALITIES) / 10) / observations.sum()
        return cls(round(-10 * np.log10(rate), 4), by_quality.sum(axis=0), by_quality, by_slot)


@dataclass(frozen=True)
class Table:
    covariates: Covariates
    groups: Mapping[str, Group]


def group_names(header: Header) -> list[str]:
    """What GATK calls each of the header's read groups. Those of one platform unit are counted together."""
    return [fields.get("PU") or name for name, fields in header.read_groups.items()]


def empirical_quality(counts: np.ndarray, prior: np.ndarray | float) -> np.ndarray:
    """The likeliest quality under a normal prior, for any array of counts."""
    observations, errors = counts[..., OBSERVATIONS, None] + 2.0, np.floor(counts[..., ERRORS, None] + 0.5) + 1
    scaled = np.floor(errors * MOST_OBSERVATIONS / observations + 0.5)
    errors = np.where(observations > MOST_OBSERVATIONS, scaled, errors)
    observations = observations.clip(max=MOST_OBSERVATIONS)
    qualities = np.arange(1, HIGHEST_EMPIRICAL + 1)  # at 0 every base would be wrong, and one always counts as right
    rates, distances = 10 ** (-qualities / 10), abs(np.trunc(qualities - np.expand_dims(prior, -1)))
    likelihood = errors * np.log(rates) + (observations - errors) * np.log1p(-rates)
    return qualities[np.argmax(likelihood - 2 * distances.clip(max=FARTHEST_FROM_PRIOR) ** 2, axis=-1)]


def adjustments(group: Group, covariates: Covariates) -> tuple[np.ndarray, np.ndarray]:
    """The new quality for each old one, and what each slot adds to that."""
    overall = empirical_quality(group.total, group.reported)
    seen = group.by_quality[:, OBSERVATIONS] > 0
    qualities = np.where(seen, empirical_quality(group.by_quality, overall), overall)
    named = np.isin(np.arange(covariates.slots), list(covariates.names()))
    rows, slots = np.nonzero((group.by_slot[..., OBSERVATIONS] > 0) & named)
    shifts = np.zeros((QUALITIES, covariates.slots), np.int8)
    shifts[rows, slots] = empirical_quality(group.by_slot[rows, slots], qualities[rows]) - qualities[rows]
    qualities[:LOWEST_QUALITY], shifts[:LOWEST_QUALITY] = np.arange(LOWEST_QUALITY), 0
    return qualities, shifts


def quality_histograms(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The counted bases by quality before recalibration, and after it but for the shifts by context and cycle."""
    before, after = np.zeros((2, HIGHEST_QUALITY + 1), np.int64)
    for group in table.groups.values():
        observations = group.by_quality[:, OBSERVATIONS].astype(np.int64)
        before += observations
        np.add.at(after, adjustments(group, table.covariates)[0], observations)
    return before, after
