"""Aligned reads to analysis-ready ones, read once and written once. `pipeline` shows how the steps fit together."""
