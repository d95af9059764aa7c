"""Variants and genotypes: VCF, BCF and their dataset."""
