"""Does `run` stay within its memory for every task, on ten times the corpus?"""

import json
import os
from pathlib import Path

from benchmarks import accuracy, corpus, pipeline_memory

SIZES = (200, 2000)


def manifest(clips: Path, task: str) -> Path:
    """Gives each five-second clip a made-up target of the task's kind."""

    def write(path: Path) -> None:
        with open(path, "w") as file:
            for number, clip in enumerate(sorted(clips.glob("*/*.flac"))):
                label, start = clip.parent.name, number % 4
                target = {
                    "classify": {"label": label},
                    "tag": {"labels": [label, "odd"][: 1 + number % 2]},
                    "detect": {
                        "event_labels": [label],
                        "event_starts": [start],
                        "event_ends": [start + 1],
                    },
                    "transcribe": {"text": f"a {label} voice"},
                }[task]
                print(json.dumps({"audio": str(clip)} | target), file=file)

    return corpus.made(clips.with_name(f"{clips.name}-{task}.jsonl"), write)


def main(work: Path, repeats: int) -> None:
    """TASKS=tag,detect and MODELS=encoder choose a part."""
    for model in os.environ.get("MODELS", "default,encoder").split(","):
        for task in os.environ.get("TASKS", "classify,tag,detect,transcribe").split(","):
            corpora = {f"{n:,} clips": manifest(corpus.clips(work, n, 5), task) for n in SIZES}
            flags = ["--epochs", "2", "--min-accuracy", "0"]
            flags += ["--encoder", accuracy.ENCODER] * (model == "encoder")
            pipeline_memory.compare_runs(f"{task}, {model}", work, corpora, *flags)
