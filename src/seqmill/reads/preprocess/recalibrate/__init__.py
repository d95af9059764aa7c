"""Base quality score recalibration, as GATK4's BaseRecalibrator and ApplyBQSR do it with their defaults.

`count` tallies bases and errors by their `covariates` into a `table`, which `report` writes and reads in GATK's format.
`apply` turns the table into new qualities.
"""
