"""Variants, genotypes and features: converting, counting alleles, and reading them as tables."""
