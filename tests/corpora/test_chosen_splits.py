import json

import pytest

import tfx_audio
from tests.helpers import clips, command

SPEAKERS = ["george", "jackson", "lucas", "nicolas", "theo", "yweweler"]
PATTERN = {"name_pattern": "{speaker}_{}"}


@pytest.fixture(scope="module")
def voices(tmp_path_factory):
    """The nth speaker has n + 1 seconds, in two clips of FLAC or WAV."""
    root = tmp_path_factory.mktemp("voices")
    for n, speaker in enumerate(SPEAKERS):
        clips(root, f"{speaker}_0.wav", f"{speaker}_1.flac", seconds=(n + 1) / 2)
    return root


def homes(found):
    return {row["speaker"]: row["split"] for row in found.rows.values()}


def test_a_split_that_would_be_empty_gets_a_speaker(voices, ingest):
    found = ingest(voices, splits={"train": 8, "eval": 1, "test": 1}, split_by="speaker", **PATTERN)
    assert [split["records"] for split in found.summary.splits.values()] == [8, 2, 2]
    (tested,) = found.summary.groups["speaker"]["test"]
    assert homes(found)[tested] == "test"
    assert f"speaker in test: {tested}" in str(found.summary)


def test_splits_that_are_all_filled_stay_as_the_hash_made_them(voices, ingest):
    found = ingest(voices, splits={"train": 1, "eval": 1}, split_by="speaker", **PATTERN)
    assert (
        [name for name, split in sorted(homes(found).items()) if split == "eval"],
        found.warnings,
    ) == (
        ["jackson", "nicolas"],
        {},
    )


def test_hold_out_names_the_values_of_a_split(voices, ingest):
    hold_out = {"test": {"speaker": ["theo", "lucas"]}, "eval": {"speaker": "george"}}
    for splits in (None, {"train": 8, "eval": 1, "test": 1}):
        assert homes(ingest(voices, hold_out=hold_out, splits=splits, **PATTERN)) == dict.fromkeys(
            SPEAKERS, "train"
        ) | {"theo": "test", "lucas": "test", "george": "eval"}
    flags = [
        "--hold-out",
        "test:speaker=theo, lucas",
        "--hold-out",
        '{"eval": {"speaker": "george"}}',
    ]
    done = command(
        "ingest", voices, "--dry-run", "--json", "--name-pattern", "{speaker}_{}", *flags
    )
    assert json.loads(done.stdout)["groups"]["speaker"] == {
        "eval": ["george"],
        "test": ["lucas", "theo"],
        "train": ["jackson", "nicolas", "yweweler"],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hold_out": {"test": {"speaker": ["thoe"]}}}, "'thoe', but no clip has that.*theo"),
        ({"hold_out": {"test": {"room": ["a"]}}}, "The features are speaker"),
        ({"hold_out": {"test": ["theo"]}}, "a feature and its values"),
        ({"hold_out": {"a": {"speaker": "theo"}, "b": {"speaker": "theo"}}}, "both a and b"),
        ({"folds": 7, "split_by": "speaker"}, "only 6 groups by speaker"),
        ({"folds": 2, "splits": {"a": 1}}, "Keep one"),
    ],
)
def test_a_choice_that_cannot_work_is_refused(voices, ingest, options, message):
    with pytest.raises(ValueError, match=message) as raised:
        ingest(voices, **options, **PATTERN)
    assert isinstance(raised.value, tfx_audio.Error)


def test_folds_hold_whole_groups_and_equal_time(voices, ingest):
    found = ingest(voices, folds=3, split_by="speaker", **PATTERN)
    assert found.summary.splits == {f"fold{n}": {"records": 4, "seconds": 7} for n in (1, 2, 3)}
    assert [len(names) for names in found.summary.groups["speaker"].values()] == [2, 2, 2]


def test_folds_leave_a_test_split_alone(tmp_path, ingest):
    found = ingest(clips(tmp_path, "train/a.wav", "dev/b.wav", "test/c.wav"), folds=2)
    assert (list(found.summary.splits), found.rows["test/c.wav"]["split"]) == (
        ["fold1", "fold2", "test"],
        "test",
    )


def test_hold_out_takes_no_clip_from_a_test_split(tmp_path, ingest):
    clips(tmp_path, "train/ann_1.wav", "train/bo_1.wav", "test/ann_2.wav")
    found = ingest(tmp_path, hold_out={"eval": {"speaker": "ann"}}, **PATTERN)
    assert found.column("split") == {
        "train/ann_1.wav": "eval",
        "train/bo_1.wav": "train",
        "test/ann_2.wav": "test",
    }
