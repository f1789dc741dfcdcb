"""How do our components compare with stock TFX, each with two workers?"""

from pathlib import Path

from benchmarks import corpus, measure
from benchmarks.measure import target


def main(work: Path, repeats: int) -> None:
    source, out = corpus.clips(work, 1500), work / "out"
    kinds = {"Our components": "ours", "Stock, PCM bytes": "bytes", "Stock, float lists": "floats"}
    commands = {
        name: measure.function("jobs.pipelines", "run", kind, source, out)
        for name, kind in kinds.items()
    }
    title = "ExampleGen to materialised log-mel, 1,500 ten-second clips"
    results = measure.compare(title, commands, repeats=repeats, out=out, agree="check")
    for name, figures in results.items():
        print(f"- {name}, seconds by step: {', '.join(f'{s:.1f}' for s in figures.said['steps'])}")
    ours, *others = results.values()
    for name, other, first, whole in zip(("bytes", "floats"), others, (5, 30), (3, 8), strict=True):
        target(
            f"ExampleGen over stock {name}",
            other.said["steps"][0] / ours.said["steps"][0],
            least=first,
        )
        target(f"All steps over stock {name}", other.seconds / ours.seconds, least=whole)
