"""Does AudioBulkInferrer's memory stay flat as the corpus grows?"""

from pathlib import Path

from benchmarks import measure
from benchmarks.analysis_memory import dataset


def main(work: Path, repeats: int) -> None:
    out = work / "out"
    commands = {
        f"{count:,} clips": measure.function("jobs.serving", "infer", dataset(work, count), out)
        for count in (500, 5000)
    }
    small, large = measure.compare("Ten-second clips", commands, repeats=1, out=out).values()
    measure.target("Clips predicted", small.said["rows"] + large.said["rows"], least=5500)
    measure.target("Peak at 5,000 over 500", large.peak_mib / small.peak_mib, most=1.15)
    measure.target("The same without libraries", large.heap_mib / small.heap_mib, most=1.15)
