"""Reads in any supported format, as one table: `source.open_reads` and `sink.write_reads`."""
