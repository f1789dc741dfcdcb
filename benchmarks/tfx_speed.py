"""How do our components compare with stock TFX, each with two workers?"""

from pathlib import Path

import numpy as np

from benchmarks import corpus, measure
from benchmarks.measure import target

KINDS = {
    "Our components": ("ours", "default"),
    "Stock, PCM bytes": ("bytes", "default"),
    "Stock, float lists": ("floats", "default"),
    "Our components, matched": ("ours", "matched"),
    "Stock, PCM bytes, matched": ("bytes", "matched"),
}


def main(work: Path, repeats: int) -> None:
    source, out = corpus.clips(work, 1500), work / "out"
    commands = {
        name: measure.function("jobs.pipelines", "run", kind, source, out, settings)
        for name, (kind, settings) in KINDS.items()
    }
    title = "ExampleGen to materialised log-mel, 1,500 ten-second clips"
    results = measure.compare(title, commands, repeats=repeats, out=out, agree="check")
    ours, *others, ours_matched, stock_matched = results.values()
    for name, figures in results.items():
        print(f"- {name}, seconds by step: {', '.join(f'{s:.1f}' for s in figures.said['steps'])}")
    # The two sides split the clips differently, so they normalise by slightly different moments.
    apart = np.ptp([figures.said["means"] for figures in results.values()], axis=0).max()
    target("The bands' mean magnitudes, apart", apart, most=0.02)
    for name, other, first, whole in zip(("bytes", "floats"), others, (5, 30), (3, 8), strict=True):
        target(
            f"ExampleGen over stock {name}",
            other.said["steps"][0] / ours.said["steps"][0],
            least=first,
        )
        target(f"All steps over stock {name}", other.seconds / ours.seconds, least=whole)
    target("All steps, matched", stock_matched.seconds / ours_matched.seconds, least=1)
