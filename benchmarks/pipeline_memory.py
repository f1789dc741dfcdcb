"""Does the whole pipeline's memory stay flat as the corpus grows?"""

from pathlib import Path

from benchmarks import corpus, measure

LIMIT_MIB = 2000


def compare_runs(
    title: str, work: Path, corpora: dict[str, Path], *more: str
) -> list[measure.Figures]:
    out = work / "out"
    flags = ["--workers", "1", "--memory", "64MiB", "--json", *more]
    commands = {
        name: [*measure.COMMAND, "run", path, out, *flags] for name, path in corpora.items()
    }
    results = measure.compare(title, commands, repeats=1, out=out)
    for name, figures in results.items():
        steps = (f"{s['name']} {s['seconds']:.0f} s {s['peak_mib']}" for s in figures.said["steps"])
        print(f"- {name}, resident MiB by step: {', '.join(steps)}")
    small, large, *_ = figures = list(results.values())
    measure.target(
        "Peak of the large corpus over the small", large.peak_mib / small.peak_mib, most=1.15
    )
    heaps = ", ".join(f"{f.heap_mib:,.0f}" for f in figures)
    measure.target(
        f"The same without libraries ({heaps} MiB)", large.heap_mib / small.heap_mib, most=1.15
    )
    measure.target("Highest peak, MiB", max(f.peak_mib for f in figures), most=LIMIT_MIB)
    return figures


def main(work: Path, repeats: int) -> None:
    def short_then_long(folder: Path) -> None:
        corpus.fill(folder, 2000, corpus.writer(1), "flac")
        corpus.fill(folder, 200, corpus.writer(300), "flac", first=2000)

    corpora = {
        "500 ten-second clips": corpus.clips(work, 500),
        "5,000 ten-second clips": corpus.clips(work, 5000),
        "2,000 one-second, then 200 five-minute": corpus.made(work / "mixed", short_then_long),
    }
    compare_runs("FLAC clips", work, corpora, "--epochs", "3")
