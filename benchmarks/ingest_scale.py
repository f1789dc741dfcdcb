"""Does ingest keep to its memory, and take time in proportion, as one thing grows tenfold?"""

import io
import tarfile
from pathlib import Path

import soundfile

from benchmarks import corpus, measure
from benchmarks.measure import target


def recording(work: Path, hours: int) -> Path:
    def make(path: Path) -> None:
        minute = corpus.voice(0, 60, 22_050)
        with soundfile.SoundFile(path, "w", 22_050, 1, "PCM_16") as file:
            for _ in range(60 * hours):
                file.write(minute)

    return corpus.made(work / f"{hours}-hours.wav", make)


def archive(work: Path, gigabytes: float) -> Path:
    def make(path: Path) -> None:
        clip = io.BytesIO()
        soundfile.write(clip, corpus.voice(0, 10), 16_000, format="WAV")
        content = clip.getvalue()
        with tarfile.open(path, "w") as tar:
            for n in range(round(gigabytes * 1e9 / len(content))):
                header = tarfile.TarInfo(f"{corpus.LABELS[n % 4]}/{n}.wav")
                header.size = len(content)
                tar.addfile(header, io.BytesIO(content))

    return corpus.made(work / f"{gigabytes}-gb.tar", make)


def segments(work: Path, count: int) -> Path:
    def make(path: Path) -> None:
        step = 3600 / count
        rows = (f"{recording(work, 1)},{n * step},{(n + 0.5) * step}\n" for n in range(count))
        path.write_text("audio,start,end\n" + "".join(rows))

    return corpus.made(work / f"{count}-segments.csv", make)


def main(work: Path, repeats: int) -> None:
    out = work / "out"
    pairs = {
        "One recording, resampled": {"1 hour": recording(work, 1), "10 hours": recording(work, 10)},
        "A tar": {"0.4 GB": archive(work, 0.4), "4 GB": archive(work, 4)},
        "Segments of one recording": {f"{n:,}": segments(work, n) for n in (10_000, 100_000)},
        "Clips of 50 ms": {
            f"{n:,} clips": corpus.clips(work, n, 0.05, "wav") for n in (50_000, 500_000)
        },
    }
    for title, sources in pairs.items():
        commands = {
            name: [*measure.COMMAND, "ingest", path, out, "--workers", "2"]
            for name, path in sources.items()
        }
        small, large = measure.compare(title, commands, repeats=1, out=out).values()
        target(f"{title}: MiB in the largest process", large.largest_process_mib, most=400)
        target(f"{title}: time for ten times the input", large.seconds / small.seconds, most=11)
