"""How accurate is the default model on the Free Spoken Digit Dataset's official test takes?"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks import measure


def main(work: Path, repeats: int) -> None:
    if "FSDD" not in os.environ:
        print("Not run: set FSDD to the dataset's folder of recordings.")
        return
    clips = sorted(Path(os.environ["FSDD"]).resolve().glob("*.wav"))
    test = [clip for clip in clips if int(clip.stem.rpartition("_")[2]) < 5]
    with tempfile.TemporaryDirectory() as folder:
        corpus, out = Path(folder, "takes-5-49"), Path(folder, "out")
        corpus.mkdir()
        for clip in set(clips) - set(test):
            (corpus / clip.name).symlink_to(clip)
        pattern = ["--name-pattern", "{label}_{speaker}_{take}"]
        run = measure.run([*measure.COMMAND, "run", corpus, out, *pattern])
        lines = subprocess.check_output(
            [*measure.COMMAND, "predict", out, *test, "--json"]
        ).splitlines()
    right = sum(Path(r["path"]).name[0] == r["label"] for r in map(json.loads, lines))
    measure.target(f"Percent right of {len(test)} test takes", 100 * right / len(test), least=95)
    measure.target("Seconds for `run`", run.seconds, most=360)
