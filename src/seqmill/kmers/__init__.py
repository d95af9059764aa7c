"""K-mer counts of reads in any format, in bounded memory."""

from seqmill.kmers.count import count_kmers
from seqmill.kmers.summary import Summary

__all__ = ["Summary", "count_kmers"]
