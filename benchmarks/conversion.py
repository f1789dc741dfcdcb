"""Does a converted model give the SavedModel's results, on a speaker that it never heard?"""

import os
from pathlib import Path

import numpy as np

import tfx_audio
from benchmarks import corpus, measure
from tests.inference.test_conversion import FORMATS, runner
from tfx_audio.inference.loaded import SavedGraph

SPEAKER = "jackson"


def main(work: Path, repeats: int) -> None:
    if "CORPORA" not in os.environ:
        print("Not run: set CORPORA to a folder that holds fsdd.")
        return

    def train(out: Path) -> None:
        source = Path(os.environ["CORPORA"], "fsdd")
        held = "--name-pattern", "{label}_{speaker}_{}", "--hold-out", f"test:speaker={SPEAKER}"
        measure.run([*measure.COMMAND, "run", source, out, *held], pause=2)

    out = corpus.made(work / "digits", train)
    model = SavedGraph(out)
    (dataset,) = out.glob("pipeline/ExampleGen/examples/*")
    rows = tfx_audio.Records(dataset, split="test")
    truth = [model.card.labels.index(row["label"]) for row in rows]
    expected = np.array([model.of_clip(row["audio"]) for row in rows])
    accuracy = 100 * np.mean(expected.argmax(1) == truth)
    print(f"- The SavedModel is right on {accuracy:.1f}% of {len(rows)} clips")
    for form in FORMATS:
        for flags in ([], ["--int8"]):
            path, name = work / f"digits.{form}", " ".join([form, *flags])
            export = "export", out, path, "--format", form, "--overwrite", *flags
            measure.run([*measure.COMMAND, *export])
            converted = runner(path)
            found = np.array([converted(row["audio"]) for row in rows])
            right, gap = 100 * np.mean(found.argmax(1) == truth), np.abs(found - expected).max()
            print(f"- {name}: {path.stat().st_size / 1000:,.0f} kB, {right:.1f}%, within {gap:.2g}")
            if flags:
                measure.target(f"{name}: points lost", accuracy - right, most=0.99)
            else:
                measure.target(f"{name}: largest difference, in millionths", 1e6 * gap, most=100)
