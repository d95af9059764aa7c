"""BAM records: split, checked, decoded to Arrow, encoded and edited."""
