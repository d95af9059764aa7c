"""Indel realignment, as GATK 3's RealignerTargetCreator and IndelRealigner do it.

Indels in the reads and known ones give the `targets`. The reads on each are tried against every `consensus` that one
indel makes of the reference. Then `mates` are told of those that moved.
"""
