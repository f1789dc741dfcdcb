"""What do fingerprints cost, and which copies do they find?"""

import os
from pathlib import Path

from benchmarks import corpus, measure
from benchmarks.measure import function, target


def distinct(work: Path, count: int, seconds: float) -> Path:
    def make(folder: Path) -> None:
        write = corpus.writer(seconds)
        for n in range(count):
            path = folder / corpus.LABELS[n % len(corpus.LABELS)] / f"{n:06d}.flac"
            path.parent.mkdir(parents=True, exist_ok=True)
            write(path, n)

    return corpus.made(work / f"{count}x{seconds:g}s-distinct", make)


def main(work: Path, repeats: int) -> None:
    out, ingests = work / "out", []
    # Up to 10,000 clips, workers are threads, which take less memory than processes.
    for count, seconds in ((2000, 10), (10_001, 0.5), (100_000, 0.5)):
        source, title = distinct(work, count, seconds), f"{count:,} clips of {seconds} s"
        flags = ["--splits", "train=8,eval=2", "--workers", "2", "--json"]
        commands = {
            "`tfx-audio ingest`": [*measure.COMMAND, "ingest", source, out, *flags],
            "Its fingerprints alone": function("jobs.copies", "share_of_ingest", source),
        }
        whole, part = measure.compare(title, commands, repeats=repeats, out=out).values()
        target(f"{title}: share of CPU time", part.cpu_seconds / whole.cpu_seconds, most=0.1)
        target(f"{title}: distinct clips taken for copies", whole.said["rejected"], most=0)
        ingests.append(whole.largest_process_mib)
    target("Ingest's largest process, at ten times the clips", ingests[2] / ingests[1], most=1.15)

    commands = {f"{n:,}": function("jobs.copies", "search", n) for n in (100_000, 1_000_000)}
    small, large = measure.compare("The search alone", commands, repeats=repeats).values()
    target("Its time, at ten times the clips", large.seconds / small.seconds, most=15)
    target("The share of copies that it finds in a million", large.said["check"], least=0.99)

    for name in ("fsdd", "an4", "esc10") if "CORPORA" in os.environ else ():
        found = measure.run(function("jobs.copies", "recall", Path(os.environ["CORPORA"], name)))
        print(name, ", ".join(f"{kind} {share:.0%}" for kind, share in found.said.items()))
