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

    rates = measure.run(job("epochs", dataset)).said
    print(f"\nA shuffled epoch of the whole dataset: {rates['whole']:,.0f} records a second\n")
    for name in ("selected", "relabelled"):
        target(f"The {name} view's rate over that", rates[name] / rates["whole"], least=0.9)

    small = corpus.made(work / "thousand", lambda path: measure.run(job("write", path, 1000)))
    for helper in ("from_records", "from_rows", "from_generator", "from_source"):
        added = measure.run(job("make_and_drop", small, helper)).said["added_mib"]
        target(f"MiB added by making and dropping 200 of {helper}", added, most=30)
