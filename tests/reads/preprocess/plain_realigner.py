"""GATK 3's indel realignment, written for clarity alone: strings, a locus at a time, and no early exits."""

import re
from collections import Counter


def ops(cigar):
    return [(int(length), op) for length, op in re.findall(r"(\d+)(\D)", cigar)]


def span(read):
    """0-based and half-open."""
    return read.pos - 1, read.pos - 1 + sum(length for length, op in ops(read.cigar) if op in "MD")


def aligned_pairs(start, cigar):
    """Of an index among the unclipped bases, and a position."""
    index = 0
    for length, op in ops(cigar):
        if op == "M":
            yield from zip(range(index, index + length), range(start, start + length), strict=True)
        index, start = index + length * (op in "MI"), start + length * (op in "MD")


def unclipped(read):
    first, last = (length if op == "S" else 0 for length, op in (ops(read.cigar)[0], ops(read.cigar)[-1]))
    return read.seq[first : len(read.seq) - last], [ord(q) - 33 for q in read.qual[first : len(read.seq) - last]]


def indels(read):
    """Each as position, bases lost and bases gained."""
    at, index = read.pos - 1, 0
    for length, op in ops(read.cigar):
        if op in "ID":
            yield (at, length, "") if op == "D" else (at, 0, read.seq[index : index + length])
        at, index = at + length * (op in "MD"), index + length * (op in "MIS")


def targets(reads, known):
    counted = [read for read in reads if not read.flag & 0x704 and 0 < read.mapq < 255]
    stops = {}
    for is_known, (at, lost, _) in [
        *((False, i) for read in counted for i in indels(read)),
        *((True, i) for i in known),
    ]:
        for locus in range(at - is_known, at + lost) if lost else [at - 1]:
            stops[locus] = max(stops.get(locus, 0), locus if lost else at)
    merged, reach, spans = [], -1, [span(read) for read in counted]
    for locus in sorted(stops):
        merged += [] if locus <= reach else [[locus, 0]]
        merged[-1][1] = stops[locus]
        reach = max([locus, *(end - 1 for start, end in spans if start <= locus < end)])
    return [(first, last) for first, last in merged if last - first < 500]


def ungapped(read, sequence, offset):
    bases, qualities = unclipped(read)
    under = sequence[offset : offset + len(bases)]
    pairs = zip(bases, under, qualities, strict=False)
    return 99 * (len(bases) - len(under)) + sum(q for a, b, q in pairs if a != b and "N" not in (a, b))


def placement(read, offset, at, lost, gained):
    """The new start and CIGAR of a read at `offset` on the consensus, if it takes in the indel."""
    letters = ("M" * at + "I" * len(gained) + "M" * 10_000)[offset:][: len(unclipped(read)[0])]
    if lost and offset < at < offset + len(letters):
        letters = letters[: at - offset] + "D" * lost + letters[at - offset :]
    if len(set(letters)) == 1:
        return None
    before, after = re.fullmatch(r"(\d+S)?.*?(\d+S)?", read.cigar).groups("")
    return min(offset, at), before + "".join(
        f"{len(run[0])}{run[1]}" for run in re.finditer(r"(.)\1*", letters)
    ) + after


def cleans_columns(reads, placements, reference, low):
    wrong, total = Counter(), Counter()
    for read in reads:
        bases, qualities = unclipped(read)
        old = read.pos - 1 - low, read.cigar
        for side, place in enumerate([old, placements.get(read.key) or old] if not list(indels(read)) else []):
            for index, column in aligned_pairs(*place):
                total[side, column] += qualities[index]
                wrong[side, column] += qualities[index] * (bases[index] != reference[column])
    before = after = 0
    for column in range(len(reference)):
        if wrong[0, column] != wrong[1, column]:
            old, new = (wrong[side, column] / (total[side, column] or 1) for side in (0, 1))
            before += old > 0.15
            after += new > (0.25 * old if old > 0.15 else 0.15)
    return before == 0 or after < before


def realign_target(reads, known, genome):
    low = max(min(span(read)[0] for read in reads) - 30, 0)
    reference = genome[low : max(span(read)[1] for read in reads) + 30]
    raw = {read.key: ungapped(read, reference, read.pos - 1 - low) for read in reads}
    tried, results = [read for read in reads if raw[read.key]], {}
    own = [next(indels(read)) for read in tried if len(list(indels(read))) == 1]
    for at, lost, gained in [*known, *own]:
        at -= low
        consensus = reference[:at] + gained + reference[at + lost :]
        if consensus in results or at < 1 or at + lost >= len(reference):
            continue
        while (
            at > 1
            and reference[: at - 1] + consensus[at - 1 :][: len(gained)] + reference[at - 1 + lost :] == consensus
        ):
            at -= 1
        total, placements = 0, {}
        for read in tried:
            (bases, qualities), start = unclipped(read), read.pos - 1 - low
            offset = min([start, *range(len(consensus) - len(bases) + 1)], key=lambda o: ungapped(read, consensus, o))
            score = ungapped(read, consensus, offset)
            aligner = sum(qualities[i] for i, p in aligned_pairs(start, read.cigar) if bases[i] != reference[p])
            if score <= aligner and score < raw[read.key]:
                placements[read.key] = placement(read, offset, at, lost, gained)
            total += 0 if read.flag & 0x400 else score if read.key in placements else raw[read.key]
        results[consensus] = total, placements
    total, placements = min(results.values(), key=lambda result: result[0], default=(10**9, {}))
    gain = sum(raw[read.key] for read in tried if not read.flag & 0x400) - total
    if gain < 50 or not cleans_columns(tried, placements, reference, low):
        return {}
    new = {read.key: place for read in tried if (place := placements.get(read.key)) and place[1] != read.cigar}
    return {key: (start + low + 1, cigar) for key, (start, cigar) in new.items()}


def realign(reads, known, genome):
    """The new position and CIGAR of each read that changes, on one contig."""
    waiting = sorted((r for r in reads if not r.flag & 0x304 and r.mapq), key=lambda read: (read.pos, read.flag & 16))
    changes = {}
    for first, last in targets(reads, known):
        on_target = [read for read in waiting if span(read)[0] <= last and span(read)[1] > first]
        waiting = [read for read in waiting if span(read)[0] > last]
        if on_target:
            changes |= realign_target(on_target, [indel for indel in known if first <= indel[0] - 1 <= last], genome)
    return changes
