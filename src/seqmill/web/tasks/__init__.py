"""Searches, alignments and pileups on request.

A request is checked and sized (`plan`), and run in a process of its own (`execute`) on the files of a `folder`:
at once if it is small (`start`), else by a `worker` from the queue. Its input, log and result pass through
PostgreSQL (`records`), so a worker needs none of the server's files but the config and the databases.
"""
