"""Does listing 500,000 clips take more time or memory than in the last release?"""

from pathlib import Path

from benchmarks import against_release, corpus, measure
from benchmarks.measure import target

CLIPS = 500_000
# Ingest lists and plans the whole corpus before it finds that the output folder is taken.
_LIST = """
import json, sys, time, tfx_audio
ingest, start = tfx_audio.ingest, time.perf_counter()
try:
    ingest(*sys.argv[1:])
except tfx_audio.DatasetError:
    print(json.dumps({"seconds": time.perf_counter() - start}))
"""


def manifest(work: Path, clips: Path) -> Path:
    def make(path: Path) -> None:
        path.mkdir()
        (path / "audio").symlink_to(clips)
        rows = (
            f"audio/{p.parent.name}/{p.name},{p.parent.name},{p.name[:3]},{n % 90}\n"
            for n, p in enumerate(clips.glob("*/*"))
        )
        (path / "metadata.csv").write_text("file,label,speaker,age\n" + "".join(rows))

    return corpus.made(work / f"{clips.name}-listed", make)


def main(work: Path, repeats: int) -> None:
    release = against_release.RELEASE
    homes = {release: corpus.made(work / release, against_release.checkout), "Now": measure.ROOT}
    clips = corpus.clips(work, CLIPS, 0.05, "wav")
    taken = corpus.made(work / "taken", lambda path: (path / "mine").mkdir(parents=True))
    for title, source in {"Folders": clips, "A manifest": manifest(work, clips)}.items():
        job = [measure.COMMAND[0], "-c", _LIST, source, taken]
        commands = {
            name: ["env", "-C", home, f"PYTHONPATH={home}", *job] for name, home in homes.items()
        }
        old, new = measure.compare(title, commands, repeats=repeats).values()
        target(f"{title}: time over the release's", new.seconds / old.seconds, most=1)
        target(f"{title}: memory over the release's", new.peak_mib / old.peak_mib, most=1)
