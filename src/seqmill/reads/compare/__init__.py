"""Two runs over the same reads, joined by read name: ADAM's `compare` and `findreads`."""

from seqmill.reads.compare.find import find_reads
from seqmill.reads.compare.metrics import METRICS
from seqmill.reads.compare.summary import Comparison, compare

__all__ = ["METRICS", "Comparison", "compare", "find_reads"]
