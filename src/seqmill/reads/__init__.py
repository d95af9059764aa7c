"""Stages on aligned reads."""
