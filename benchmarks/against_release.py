"""Is anything slower or larger than in the last release? Each runs its own benchmarks' jobs."""

from pathlib import Path

from benchmarks import corpus, ingest_scale, measure, release
from benchmarks.measure import function, target


def jobs(work: Path, home: Path) -> dict[str, measure.Command]:
    """Returns commands that run the code in `home`, on datasets that it wrote."""
    out, clips = work / "out", corpus.clips(work, 5000)
    inside = release.inside(home)

    def ingest(source: Path) -> measure.Command:
        return [*measure.COMMAND, "ingest", source, out, "--workers", "2"]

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
        "`from_rows`": function("jobs.arrays", "our_windows", 50),
        "`write`, 4 GB": function("jobs.arrays", "write_rows", out, 15_230),
        "Random reads": function("jobs.arrays", "read_records", rows),
        "Our components": function("jobs.pipelines", "run", "ours", corpus.clips(work, 1500), out),
        "`run`, 500 clips": [*measure.COMMAND, "run", corpus.clips(work, 500), out, *small],
    }
    return {name: [*inside, *command] for name, command in commands.items()}


def main(work: Path, repeats: int) -> None:
    released, current = jobs(work, release.home(work)), jobs(work, measure.ROOT)
    for name in current:
        commands = {release.COMMIT: released[name], "Now": current[name]}
        old, new = measure.compare(name, commands, repeats=repeats, out=work / "out").values()
        target(f"{name}: time over the release's", new.seconds / old.seconds, most=1.05)
        target(f"{name}: memory over the release's", new.peak_mib / old.peak_mib, most=1.05)
