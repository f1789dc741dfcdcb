"""Are views quick and small at a million records, and are dropped datasets freed?"""

from pathlib import Path

from benchmarks import corpus, measure
from benchmarks.measure import target

RECORDS = 1_000_000


def job(name: str, *arguments: object) -> measure.Command:
    return measure.function("jobs.views", name, *arguments)


def main(work: Path, repeats: int) -> None:
    dataset = corpus.made(work / "million", lambda path: measure.run(job("write", path, RECORDS)))
    commands = {name: job("where", dataset, name) for name in ("num_samples", "label", "id")}
    for name, run in measure.compare(
        "`where` on a million records", commands, repeats=repeats
    ).items():
        target(f"Seconds on {name}", run.seconds, most=2)
        target(f"Peak MiB on {name}", run.said["peak_mib"], most=150)

    commands = {name: job("epoch", dataset, name) for name in ("whole", "selected", "relabelled")}
    title = "A shuffled epoch of audio and labels"
    whole, *views = measure.compare(title, commands, repeats=repeats).items()
    for name, run in views:
        rate = run.said["records"] / run.seconds
        ratio = rate / (whole[1].said["records"] / whole[1].seconds)
        target(f"Rate of the {name} view ({rate:,.0f} a second) over the whole", ratio, least=0.9)

    small = corpus.made(work / "thousand", lambda path: measure.run(job("write", path, 1000)))
    for helper in ("from_records", "from_rows", "from_generator", "from_source"):
        added = measure.run(job("make_and_drop", small, helper)).said["added_mib"]
        target(f"MiB added by making and dropping 200 of {helper}", added, most=30)
