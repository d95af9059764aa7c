"""Bytes to Arrow and back, the schemas, and the dataset on disk."""
