"""The Spark engine beside the local one, on the same two cores and 20M reads. It may take 2.5 times as long.

Run from benchmarks/ as `python -m suites.spark INPUTS`, this prints instead what the docs' estimate for a genome
rests on: the CPU seconds and shuffled bytes of one run with all steps.
"""

import json
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import psutil
from harness import SEQMILL, Case
from suites import _reads_inputs

READS = 20_000_000
SORT_AND_MARK = "preprocess large.bam out.spark.parquet --sort --mark-duplicates"
ALL_STEPS = f"{SORT_AND_MARK} --realign --recalibrate --reference large.fa --known-sites large.vcf"
JOBS = {"sort and mark": SORT_AND_MARK, "all steps": ALL_STEPS}


def cases(folder: Path) -> Iterator[Case]:
    _reads_inputs.make_large(folder)
    for name, job in JOBS.items():
        command = f"{SEQMILL} {job}"
        yield Case(f"Spark, 20M reads, {name}", f"{command} --engine spark", "the local engine", (command,), 1 / 2.5)


def print_costs(folder: Path) -> None:
    from pyspark import SparkContext

    from seqmill.cli import app

    _reads_inputs.make_large(folder)
    started = time.perf_counter()
    with chdir(folder):
        app([*ALL_STEPS.split(), "--engine", "spark"], standalone_mode=False)
    seconds, context, driver = time.perf_counter() - started, SparkContext.getOrCreate(), psutil.Process()
    cpu = sum(sum(process.cpu_times()[:4]) for process in [driver, *driver.children(recursive=True)])
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/stages") as reply:
        stages = json.load(reply)
    written, read = (sum(stage[key] for stage in stages) for key in ("shuffleWriteBytes", "shuffleReadBytes"))
    print(f"{seconds:.1f} s, {cpu:.1f} CPU s, of which the driver's Python {sum(driver.cpu_times()[:2]):.1f}")
    print(
        f"for each read: {cpu / READS * 1e6:.1f} µs, {written / READS:.0f} bytes shuffled, {read / READS:.0f} fetched"
    )


if __name__ == "__main__":
    print_costs(Path(sys.argv[1]).resolve())
