"""Homology searches in chunks, with the result of one unchunked run, and the tables made from them.

A search is planned (`chunks`), run a chunk at a time (`run`) and merged (`merge`). What differs between BLAST, DIAMOND
and hmmscan lies behind `program.Program`. `named`, `tables`, `annotation` and `mafft` serve projects.
"""
