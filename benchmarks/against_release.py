"""Is anything slower or larger than in the last release? Each runs its own benchmarks' jobs."""

import subprocess
from pathlib import Path

from benchmarks import corpus, ingest_scale, measure
from benchmarks.measure import function, target

RELEASE = "097a29b"


def checkout(folder: Path) -> None:
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=measure.ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def jobs(work: Path, home: Path) -> dict[str, measure.Command]:
    """Returns commands that run the code in `home`, on datasets that it wrote."""
    out, clips = work / "out", corpus.clips(work, 5000)
    inside = ["env", "-C", home, f"PYTHONPATH={home}"]

    def ingest(source: Path, target: Path = out) -> measure.Command:
        return [*measure.COMMAND, "ingest", source, target, "--workers", "2"]

    dataset = corpus.made(
        work / f"ingested-by-{home.name}", lambda p: measure.run([*inside, *ingest(clips, p)])
    )
    rows = corpus.made(
        work / f"written-by-{home.name}",
        lambda p: measure.run([*inside, *function("jobs.arrays", "write_rows", p, 2000)]),
    )
    small = ["--workers", "1", "--memory", "64MiB"]
    commands = {
        "Ingest, 5,000 FLAC clips": ingest(clips),
        "Ingest, 100,000 short clips": ingest(corpus.clips(work, 100_000, 0.5)),
        "Ingest, 1,000 MP3 clips": ingest(corpus.clips(work, 1000, 10, "mp3", 44_100, 2)),
        "Ingest, a recording of 10 hours": ingest(ingest_scale.recording(work, 10)),
        "Ingest, a 4 GB tar": ingest(ingest_scale.archive(work, 4)),
        "Epochs of audio": function("jobs.audio", "our_epoch", dataset, "audio"),
        "Epochs of every feature": function("jobs.audio", "our_epoch", dataset),
        "`from_rows`": function("jobs.arrays", "our_windows", 50),
        "`write`, 4 GB": function("jobs.arrays", "write_rows", out, 15_230),
        "Random reads": function("jobs.arrays", "read_records", rows),
        "Our components": function("jobs.pipelines", "run", "ours", corpus.clips(work, 1500), out),
        "`run`, 500 clips": [*measure.COMMAND, "run", corpus.clips(work, 500), out, *small],
    }
    return {name: [*inside, *command] for name, command in commands.items()}


def main(work: Path, repeats: int) -> None:
    released, current = jobs(work, corpus.made(work / RELEASE, checkout)), jobs(work, measure.ROOT)
    for name in current:
        commands = {RELEASE: released[name], "Now": current[name]}
        old, new = measure.compare(name, commands, repeats=repeats, out=work / "out").values()
        target(f"{name}: time over the release's", new.seconds / old.seconds, most=1.05)
        target(f"{name}: memory over the release's", new.peak_mib / old.peak_mib, most=1.05)
