import apache_beam as beam
from apache_beam.testing.util import assert_that, equal_to

from tests.helpers import contents
from tfx_audio.beam import IngestAudio, ReadRecords
from tfx_audio.ingestion import beam_flags


def pipeline():
    return beam.Pipeline(argv=[f"--runner={beam_flags.LOCAL_RUNNER}"])


def test_ingest_and_read_are_steps_of_a_users_pipeline(sounds, ingest, tmp_path):
    expected = ingest(sounds, shard_bytes="200KiB")
    for _ in range(2):
        with pipeline() as p:
            summaries = p | IngestAudio(sounds, tmp_path, shard_bytes="200KiB")
            assert_that(
                summaries | beam.Map(lambda s: s.splits["train"]["records"]), equal_to([49])
            )
        assert contents(tmp_path) == contents(expected.path)
    with pipeline() as p:
        lengths = (
            p | ReadRecords(tmp_path, columns=["audio"]) | beam.Map(lambda row: len(row["audio"]))
        )
        assert_that(lengths, equal_to(list(expected.column("num_samples").values())))


def test_a_runner_that_the_user_names_is_kept():
    assert beam_flags.with_defaults([], workers=1) == [
        f"--runner={beam_flags.LOCAL_RUNNER}",
        "--direct_num_workers=1",
    ]
    assert beam_flags.with_defaults(["--runner", "FlinkRunner"], workers=4) == [
        "--runner",
        "FlinkRunner",
    ]
