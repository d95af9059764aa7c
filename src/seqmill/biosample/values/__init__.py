"""Readers of the free text that submitters type. None guesses: what has two readings, or none, is `Unread`."""

LONGEST = 500  # characters; a longer value is prose

AMBIGUOUS = "ambiguous"
OUT_OF_RANGE = "out of range"
UNREADABLE = "unreadable"


class Unread(Exception):
    """Why a value has no typed reading, as the tables' `problem` column gives it."""
