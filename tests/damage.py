"""Seeded damage to text formats."""

import random


def damaged(data, count, pieces=(), seed=1):
    """Copies with a few changes each: a span lost, doubled or moved, a random byte, or one of `pieces` put in."""
    rng = random.Random(seed)
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(rng.choice([1, 1, 2, 4])):
            at, size = rng.randint(0, len(copy)), rng.choice([0, 0, 0, 1, 8, 100, len(copy)])
            other = rng.randint(0, len(copy))
            copy[at : at + size] = rng.choice([b"", rng.randbytes(1), copy[other : other + size], *pieces])
        yield bytes(copy)
