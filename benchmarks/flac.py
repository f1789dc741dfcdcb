"""How much disk does encoding="flac" save on speech, and what does reading it cost?"""

import os
from pathlib import Path

import tfx_audio
from benchmarks import corpus, measure
from benchmarks.ingest_speed import job
from benchmarks.measure import target


def main(work: Path, repeats: int) -> None:
    if "LIBRISPEECH" not in os.environ:
        print("Not run: set LIBRISPEECH to a folder of some of its clips.")
        return
    plain, packed = (
        corpus.made(
            work / f"speech-{encoding}",
            lambda path, e=encoding: tfx_audio.ingest(os.environ["LIBRISPEECH"], path, encoding=e),
        )
        for encoding in ("pcm16", "flac")
    )
    sizes = [sum(p.stat().st_size for p in d.rglob("*") if p.is_file()) for d in (plain, packed)]
    target("Bytes as a share of PCM's", sizes[1] / sizes[0], most=0.65)
    commands = {
        "`Records`, as float32": job("read_flac_records", packed),
        "dr_flac alone, from memory to int16": job("decode_flac", packed, "miniaudio"),
        "libsndfile alone, the same": job("decode_flac", packed, "soundfile"),
    }
    title = "4,000 random reads"
    ours, *decoders = measure.compare(title, commands, repeats=repeats, agree="check").values()
    target("Over the faster decoder", min(d.seconds for d in decoders) / ours.seconds, least=0.8)
