"""The last release's code, from the git history."""

import subprocess
from pathlib import Path

from benchmarks import corpus, measure

COMMIT = "097a29b"


def home(work: Path) -> Path:
    def checkout(folder: Path) -> None:
        folder.mkdir()
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=measure.ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)

    return corpus.made(work / COMMIT, checkout)


def inside(folder: Path) -> list[str | Path]:
    """Returns the start of a command that runs the code in a checkout."""
    return ["env", "-C", folder, f"PYTHONPATH={folder}"]


def library(work: Path) -> Path:
    """Returns a folder with the release's package alone, for today's benchmarks to call."""

    def link(folder: Path) -> None:
        folder.mkdir()
        (folder / "tfx_audio").symlink_to(home(work) / "tfx_audio")

    return corpus.made(work / f"{COMMIT}-library", link)
