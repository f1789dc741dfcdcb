"""Does Transform's memory stay flat when a user's module needs several passes?"""

from pathlib import Path

import numpy as np

import tfx_audio
from benchmarks import corpus, measure
from benchmarks.measure import target


def dataset(work: Path, count: int) -> Path:
    source, splits = corpus.clips(work, count), {"train": 9, "eval": 1}
    return corpus.made(
        work / f"{count}-split", lambda path: tfx_audio.ingest(source, path, splits=splits)
    )


def main(work: Path, repeats: int) -> None:
    out = work / "out"
    for module in ("two_passes", "three_passes"):
        commands = {
            f"{count:,} clips, workers: {workers}": measure.function(
                "jobs.analysis", "run", module, dataset(work, count), out, workers
            )
            for count, workers in ((500, "stock"), (500, 1), (5000, 1), (500, 2), (5000, 2))
        }
        stock, *ours = measure.compare(module, commands, repeats=1, out=out).values()
        for workers, small, large in ((1, *ours[:2]), (2, *ours[2:])):
            name = f"{module}, workers: {workers}"
            target(f"{name}: peak at 5,000 over 500", large.peak_mib / small.peak_mib, most=1.15)
            target(
                f"{name}: the same without libraries", large.heap_mib / small.heap_mib, most=1.15
            )
            gap = np.abs(np.subtract(small.said["values"], stock.said["values"])).max()
            target(f"{name}: largest difference from stock, in millionths", 1e6 * gap, most=100)
