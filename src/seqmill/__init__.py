"""Bulk data work for a sequencing lab: reads, k-mers, homology searches and BioSample tables."""

__version__ = "0.1.0"
