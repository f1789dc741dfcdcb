"""What stays together and what stays apart, for a corpus, a dataset and a pipeline alike."""

import collections
import json
import unicodedata

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

import tfx_audio
from tests.conftest import in_this_process
from tests.helpers import Ingested, call, clips, contents, put, save, voice
from tfx_audio.corpora.selection import Selection
from tfx_audio.ingestion import ingest as ingestion
from tfx_audio.ingestion.options import IngestOptions
from tfx_audio.ingestion.splitting import stored
from tfx_audio.ingestion.splitting.policy import RUN, Pipeline
from tfx_audio.records import layout, verify
from tfx_audio.records.reader import open_view
from tfx_audio.records.warnings import Warnings

THREE = {"splits": {"train": 8, "eval": 1, "test": 1}}
VOICES = {"name_pattern": "{label}/{speaker}_{}"}


def for_pipeline(corpus, pipeline=RUN, **options):
    options, out = IngestOptions(**options), f"{corpus}-{len(options)}-{pipeline.test_fraction}"
    with in_this_process():
        return Ingested(
            ingestion.run([Selection.of(options.storage, corpus)], out, options, pipeline)
        )


def homes(found, name):
    """Returns the splits that each value of a feature is in."""
    splits = collections.defaultdict(set)
    for row in found.rows.values():
        splits[name(row) if callable(name) else row[name]].add(row["split"])
    return dict(splits)


def are_whole(found, name):
    return all(len(splits) == 1 for splits in homes(found, name).values())


def manifest(root, rows):
    put(root / "all.jsonl", "\n".join(map(json.dumps, rows)))
    return clips(root, *{row["audio"] for row in rows})


def test_speakers_stay_apart_unless_they_are_too_few_or_the_label(tmp_path, ingest):
    def corpus(name, speakers):
        names = (f"{a}/{s}_{n}.wav" for a in "ab" for s in speakers(a) for n in range(6))
        return ingest(clips(tmp_path / name, *names), **THREE, **VOICES)

    many = corpus("many", lambda label: "pqrstu")
    assert (are_whole(many, "speaker"), len(many.summary.splits), many.warnings) == (True, 3, {})
    assert many.summary.splits["train"]["records"] == 48
    for found in (corpus("two", lambda label: "pq"), corpus("own", lambda label: label)):
        assert found.warnings["shared-groups"]["ids"] == ["the speakers"]
        assert homes(found, "label") == {label: {*THREE["splits"]} for label in "ab"}


@pytest.mark.parametrize("column", ["fold", "src_file", "fsID", "recording_id", "Source"])
def test_folds_and_source_recordings_stay_whole(tmp_path, ingest, column):
    rows = [
        {"audio": f"{n}.wav", "label": "ab"[n % 2], column: n // 4, "n": n // 4} for n in range(40)
    ]
    found = ingest(manifest(tmp_path, rows), **THREE)
    assert (are_whole(found, "n"), len(found.summary.splits)) == (True, 3)


def test_takes_and_chunks_of_one_recording_are_known_by_their_names(tmp_path, ingest):
    names = [f"dog/1-{1000 + n}-{take}.wav" for n in range(10) for take in "ABC"]
    names += [f"cat/talk{n}_chunk{take}.wav" for n in range(10) for take in range(3)]
    found = ingest(clips(tmp_path, *names), **THREE)
    assert are_whole(found, lambda row: row["id"][:-5])
    assert not are_whole(ingest(tmp_path, **THREE, split_by="source"), lambda row: row["id"][:-5])


def test_speakers_who_share_a_recording_stay_with_it(tmp_path, ingest):
    pairs = [
        (n, speaker) for n in range(24) for speaker in (n // 3 * 4 + n % 3, n // 3 * 4 + n % 3 + 1)
    ]
    rows = [
        {"audio": f"{n}.wav", "speaker": speaker, "start": k % 2 / 20, "end": (k % 2 + 1) / 20}
        for k, (n, speaker) in enumerate(pairs)
    ]
    found = ingest(manifest(tmp_path, rows), **THREE, split_by="speaker")
    assert (are_whole(found, "speaker"), are_whole(found, "source")) == (True, True)
    assert len(found.summary.splits) == 3


@pytest.mark.parametrize("options", [THREE, {"splits": {"train": 1, "eval": 1}}, {"folds": 2}])
@pytest.mark.parametrize("held", [("test",), ("val", "eval")])
def test_a_test_split_is_never_dealt_again(tmp_path, ingest, options, held):
    names = [f"{split}/{n}.wav" for split in ("train", *held) for n in range(8)]
    corpus = clips(tmp_path / "in", *names)
    for source in (corpus, ingest(corpus).path):
        splits = ingest(source, **options).column("split")
        assert sorted(name for name in splits if splits[name] == "test") == names[-8:]
    with pytest.raises(tfx_audio.CorpusError, match="never dealt again"):
        ingest(clips(tmp_path / "only", "test/a/1.wav", "test/b/2.wav"), **options)


def test_every_label_is_trained_on_and_scored_if_it_has_the_clips(tmp_path, ingest):
    sizes = {"common": 40, **{f"one{n}": 1 for n in range(9)}, **{f"two{n}": 2 for n in range(5)}}
    sizes |= {f"four{n}": 4 for n in range(5)}
    clips(tmp_path, *(f"{label}/{n}.wav" for label, size in sizes.items() for n in range(size)))
    wanted = {1: {"train"}, 2: {"train", "test"}}
    assert homes(ingest(tmp_path, **THREE), "label") == {
        label: wanted.get(size, {"train", "eval", "test"}) for label, size in sizes.items()
    }


def test_run_sets_a_test_split_aside_if_the_corpus_can_spare_one(tmp_path):
    def splits(name, count, folders=("",), **options):
        names = (f"{folder}{a}/{n}.wav" for folder in folders for a in "ab" for n in range(count))
        return for_pipeline(clips(tmp_path / name, *names), **options)

    assert {*splits("few", 19).summary.splits} == {"train", "eval"}
    spared, stock = splits("enough", 20), for_pipeline(tmp_path / "enough", Pipeline(0.1))
    assert {*spared.summary.splits} - {*stock.summary.splits} == {"test"}
    assert "test" in splits("weights", 20, splits={"train": 8, "eval": 2}).summary.splits
    assert homes(splits("own", 20, ("train/", "dev/")), lambda row: row["id"][:3]) == {
        "tra": {"train", "test"},
        "dev": {"eval"},
    }
    assert homes(splits("fsd", 2, ("train/", "val/", "eval/")), lambda row: row["id"][:3]) == {
        "tra": {"train"},
        "val": {"eval"},
        "eva": {"test"},
    }
    rows = [{"audio": f"{n}.wav", "label": n % 2, "split": f"fold{n // 10 + 1}"} for n in range(40)]
    folds = for_pipeline(manifest(tmp_path / "folds", [*rows, {"audio": "stray.wav", "label": 0}]))
    assert folds.summary.splits["train"]["records"] == 21
    assert [folds.rows[f"{n}.wav"]["split"] for n in (0, 10, 20, 30)] == [
        "eval",
        "train",
        "train",
        "test",
    ]


def test_a_test_split_with_no_answers_is_kept_beside_one_that_has_them(tmp_path):
    rows = [{"audio": f"{n}.wav", "label": "ab"[n % 2], "split": "train"} for n in range(40)]
    found = for_pipeline(manifest(tmp_path / "in", [*rows, {"audio": "x.wav", "split": "test"}]))
    assert {*found.summary.splits} == {"train", "eval", "test", "test_scored"}
    assert found.summary.splits["test"]["records"] == 1


@pytest.mark.parametrize("options", [{}, {"encoding": "flac", "compression": "gzip"}])
def test_a_copy_of_held_out_audio_leaves_train_and_is_listed(tmp_path, ingest, options):
    for n in range(12):
        save(tmp_path / f"{('train', 'eval', 'test')[n % 3]}/{n}.wav", voice(n))
    twins = {
        "train/same.wav": 2,
        "train/quiet.wav": 1,
        "train/2.mp3": 2,
        "train/low.wav": 4,
        "eval/a.wav": 5,
    }
    for name, n in twins.items():
        rate = 8000 if "low" in name else 16_000
        save(
            tmp_path / name,
            soxr.resample(voice(n), 16_000, rate) / (1 + 4 * ("quiet" in name)),
            rate,
        )
    found = ingest(tmp_path, shard_bytes="100KiB", **options)
    assert sorted(found.rows) == sorted(
        f"{('train', 'eval', 'test')[n % 3]}/{n}.wav" for n in range(12)
    )
    assert (found.summary.rejected_by_cause, found.causes.keys()) == (
        {"duplicate": 5},
        twins.keys(),
    )
    assert all(f"/{twins[r['source']]}.wav in " in r["reason"] for r in found.rejects)
    assert not verify.problems(layout.Dataset.open(found.path))
    assert tfx_audio.Records(found.path).table()["id"].to_pylist() == [
        r["id"] for r in tfx_audio.Records(found.path)
    ]
    made = contents(found.path)
    tfx_audio.ingest(tmp_path, found.path, shard_bytes="100KiB", **options)
    assert contents(found.path) == made
    with pytest.raises(tfx_audio.CorpusError, match=r"the same audio as.*--strict"):
        ingest(tmp_path, strict=True)


def test_copies_are_found_in_a_dataset_that_has_no_fingerprints(tmp_path, ingest):
    for split, seeds in (("train", [0, 1, 2]), ("test", [2])):
        rows = (
            {"audio": voice(n) / len(split), "sample_rate": 16_000, "id": f"{split}{n}"}
            for n in seeds
        )
        tfx_audio.write(rows, tmp_path, split=split)
    assert ingest(tmp_path).causes == {"train2": "duplicate"}


def test_files_of_one_name_from_two_corpora_are_not_copies(tmp_path, ingest):
    for n, split in enumerate(("train", "test")):
        put(tmp_path / f"{n}/all.csv", f"id,audio,split\nclip{n},a.wav,{split}\n")
        save(tmp_path / f"{n}/a.wav", voice(n))
    both = [
        tfx_audio.Records(ingest(tmp_path / n).path, split=s)
        for n, s in (("0", "train"), ("1", "test"))
    ]
    assert ingest(tfx_audio.Records(both)).column("split") == {"clip0": "train", "clip1": "test"}


def test_a_corpus_whose_training_clips_are_all_copies_is_refused(tmp_path, ingest):
    for name in ("train/a.wav", "test/b.wav"):
        save(tmp_path / name, voice(0))
    with pytest.raises(tfx_audio.CorpusError, match="none is left to train on"):
        ingest(tmp_path)


def test_splits_named_in_any_script_stay_distinct(tmp_path, ingest):
    names = ["学習1", "評価1", "обучение", "परीक्षण", "train", "eval"]
    corpus = manifest(
        tmp_path / "in", [{"audio": f"{n}.wav", "split": s} for n, s in enumerate(names)]
    )
    assert ingest(corpus).column("split") == {f"{n}.wav": split for n, split in enumerate(names)}
    for_tfx = for_pipeline(corpus).summary.splits
    assert (len(for_tfx), all(map(str.isascii, for_tfx))) == (6, True)


def test_unicode_forms_are_one_name_and_letter_case_alone_stops_it(tmp_path, ingest):
    forms = [unicodedata.normalize(form, "é") for form in ("NFC", "NFD")]
    found = ingest(clips(tmp_path / "a", *(f"{f}/{f}_1.wav" for f in forms)), **VOICES).summary
    assert (found.labels, found.speakers) == ({"é": 2}, {"é": 2})
    for folder, names in (
        ("b", ["Dog/x_1.wav", "dog/x_2.wav"]),
        ("c", ["a/Theo_1.wav", "a/theo_2.wav"]),
    ):
        with pytest.raises(tfx_audio.CorpusError, match=r"only in letter case.*--case-sensitive"):
            ingest(clips(tmp_path / folder, *names), **VOICES)
    said = call("ingest", tmp_path / "b", "--dry-run", "--case-sensitive", "--json")
    assert json.loads(said)["labels"] == {"Dog": 1, "dog": 1}


OPTIONS = [
    {},
    THREE,
    {"splits": {"train": 1, "eval": 1}},
    {"splits": {"a": 2, "b": 1}},
    THREE | {"split_by": "speaker"},
    THREE | {"hold_out": {"test": {"speaker": "s0"}}},
    {"folds": 3},
]


@settings(max_examples=40)
@given(
    st.integers(0, 2**32), st.sampled_from(OPTIONS), st.sampled_from([None, Pipeline(0.25), RUN])
)
def test_no_copy_and_no_dealt_group_is_on_both_sides(
    tmp_path_factory, ingest, seed, options, pipeline
):
    rng, root, rows = np.random.default_rng(seed), tmp_path_factory.mktemp("any") / "in", []
    count, speakers, labels = rng.integers(8, 50), rng.integers(1, 16), rng.integers(1, 5)
    own = [["train"], ["train"] * 4 + ["test"], ["train"] * 4 + ["dev", "test"]][rng.integers(3)]
    for n in range(count):
        sound = int(rng.integers(n)) if n > 3 and rng.random() < 0.2 else n
        sound = rows[sound]["sound"] if sound < n else n
        row = {
            "audio": f"{n}.{rng.choice(['wav', 'flac'])}",
            "sound": sound,
            "label": sound % labels,
        }
        row |= {"speaker": f"s{n // 2 % speakers}", "recording": n // 2, "split": own[n % len(own)]}
        save(root / row["audio"], voice([seed, sound], 0.2) * rng.uniform(0.2, 1))
        rows.append({name: v.item() if isinstance(v, np.generic) else v for name, v in row.items()})
    put(root / "all.jsonl", "\n".join(map(json.dumps, rows)))
    try:
        found = for_pipeline(root, pipeline, **options) if pipeline else ingest(root, **options)
    except tfx_audio.CorpusError as error:
        assert "only" in str(error) and "groups" in str(error)
        return
    assert len(found.rows) + len(found.rejects) == count
    assert are_whole(found, "sound")
    tests = {row["audio"] for row in rows if row["split"] == "test"}
    assert all(found.rows[name]["split"] == "test" for name in tests)
    is_anew = "splits" in options or "folds" in options
    dealt = {
        row["audio"]
        for row in rows
        if row["split"] in ("train", "dev")[: 1 + is_anew]
        and not ("hold_out" in options and row["speaker"] == "s0")
    }
    everything, found.rows = found.rows, {name: found.rows[name] for name in dealt & {*found.rows}}
    shared = found.warnings.get("shared-groups", {"ids": []})["ids"]
    for name, noun in (("speaker", "the speakers"), ("recording", "the source recordings")):
        assert are_whole(found, name) or noun in shared
    assert "the speakers" not in shared or speakers < 8
    if "train" in found.summary.splits:
        assert all("train" in splits for splits in homes(found, "label").values())

    # A dataset is dealt as its corpus is, unless its own splits lost it some clips already.
    dataset = ingest(root)
    if not dataset.rejects:
        view = open_view(dataset.path, list(dataset.summary.splits))
        splits = stored.assigned(
            view, IngestOptions(**options), pipeline, Warnings()
        ).destinations()
        ids = (row["id"] for row in stored.rows(view))
        assert {i: s for i, s in zip(ids, splits, strict=True) if s} == {
            name: row["split"] for name, row in everything.items()
        }
