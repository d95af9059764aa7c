"""What `preprocess` is asked to do."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from seqmill.errors import SeqmillError
from seqmill.files import StrPath


@dataclass(frozen=True)
class Steps:
    """Named as the command's options."""

    sort: bool = False
    sort_by_name: bool = False

    mark_duplicates: bool = False
    remove_duplicates: bool = False
    optical_distance: int = 100
    umi_tag: str | None = None
    metrics: StrPath | None = None

    realign: bool = False

    recalibrate: bool = False
    known_sites: Sequence[StrPath] = ()
    no_known_sites: bool = False
    recal_table: StrPath | None = None
    apply_table: StrPath | None = None
    allow_missing_read_group: bool = False
    keep_original_qualities: bool = False
    quality_bins: Sequence[int] = ()

    add_md: bool = False

    @property
    def finds_duplicates(self) -> bool:
        return self.mark_duplicates or self.remove_duplicates

    @property
    def changes_qualities(self) -> bool:
        return bool(self.recalibrate or self.apply_table or self.quality_bins)

    @property
    def command(self) -> str:
        """For the @PG line."""
        switches = ("sort", "sort_by_name", "mark_duplicates", "remove_duplicates", "realign", "recalibrate")
        named = (name for name in (*switches, "apply_table", "quality_bins", "add_md") if getattr(self, name))
        return " ".join(["seqmill preprocess", *(f"--{name.replace('_', '-')}" for name in named)])

    def check(self, has_reference: bool) -> None:
        faults = {
            "choose one of --sort and --sort-by-name": self.sort and self.sort_by_name,
            "--metrics needs --mark-duplicates": self.metrics and not self.finds_duplicates,
            "--umi-tag needs --mark-duplicates": self.umi_tag and not self.finds_duplicates,
            "--umi-tag is a tag's two letters, such as RX": not re.fullmatch("[A-Za-z0-9]{2}", self.umi_tag or "RX"),
            "--optical-distance cannot be negative": self.optical_distance < 0,
            "--realign needs --reference": self.realign and not has_reference,
            "--add-md needs --reference": self.add_md and not has_reference,
            "choose one of --recalibrate and --apply-table": self.recalibrate and self.apply_table,
            "--recal-table needs --recalibrate": self.recal_table and not self.recalibrate,
            "choose one of --known-sites and --no-known-sites": self.known_sites and self.no_known_sites,
            "--known-sites needs --recalibrate or --realign": self.known_sites
            and not (self.recalibrate or self.realign),
            "--recalibrate needs --known-sites, or it counts true variants as errors; if none are known, say "
            "--no-known-sites": self.recalibrate and not (self.known_sites or self.no_known_sites),
            "--keep-original-qualities needs --recalibrate, --apply-table or --quality-bins": (
                self.keep_original_qualities and not self.changes_qualities
            ),
            "--quality-bins must lie between 6 and 93": not all(6 <= level <= 93 for level in self.quality_bins),
        }
        if fault := next((message for message, holds in faults.items() if holds), None):
            raise SeqmillError(fault)
