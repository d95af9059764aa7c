"""Datasets of alignments as ADAM 1.0 writes them: Parquet parts, and the header in Avro files beside them."""

CONTIGS = "_references.avro"
