"""How fast is an epoch of float32 batches?"""

from pathlib import Path

import tfx_audio
from benchmarks import corpus, measure, peers
from benchmarks.ingest_speed import job
from benchmarks.jobs.audio import BATCH, EPOCHS
from benchmarks.measure import target


def main(work: Path, repeats: int) -> None:
    source, other = corpus.clips(work, 5000), {"python": peers.python(work)}
    dataset = corpus.made(work / "ingested", lambda path: tfx_audio.ingest(source, path))
    exported = corpus.exported(dataset)
    arrow = corpus.made(
        work / "arrow", lambda path: measure.run(job("hugging_face", source, path, **other))
    )
    commands = {
        "`from_records`, shuffled": job("our_epoch", dataset, "audio"),
        "The same, with every feature": job("our_epoch", dataset),
        "Hand-written tf.data, in order": job("hand_epoch", dataset),
        "Hugging Face `to_tf_dataset`, shuffled": job("hugging_face_tf_epoch", arrow, **other),
        "Hugging Face numpy reader, in order": job("hugging_face_numpy_epoch", arrow, **other),
        **{f"Grain, shuffled, {n} threads": job("grain_epoch", exported, n) for n in (2, 4)},
    }
    title = f"{EPOCHS} epochs of 5,000 ten-second clips, in batches of {BATCH}"
    ours, _, hand, hugging, _, *grain = measure.compare(
        title, commands, repeats=repeats, agree="check"
    ).values()
    target("Over hand-written tf.data", hand.seconds / ours.seconds, least=1.3)
    target("Over Grain at its best", min(g.seconds for g in grain) / ours.seconds, least=1.5)
    target("Over to_tf_dataset", hugging.seconds / ours.seconds, least=5)
