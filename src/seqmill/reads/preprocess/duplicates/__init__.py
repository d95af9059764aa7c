"""Duplicates as Picard MarkDuplicates finds them in coordinate-sorted input, whatever the order here.

`ends` describes each read as it is read. Ends meet their mates by name; then pairs, and reads without a mate, meet
their copies by position in `sets`, which picks the one to keep.
"""
