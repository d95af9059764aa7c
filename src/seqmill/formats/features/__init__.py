"""Features of a genome: BED, GFF3 and their dataset."""
