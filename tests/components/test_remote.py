import pytest
from tfx import v1 as tfx

from tests.components.test_example_gen import read, run_locally
from tests.helpers import contents, encoded, tone
from tests.storage.conftest import bucket, flags, servers  # noqa: F401
from tfx_audio.components import AudioExampleGen

SPANS = {f"span-{span}/yes/{n}.wav": encoded(tone(seed=n)) for span in (2, 10) for n in range(2)}
NEWEST = {"span-10/yes/0.wav", "span-10/yes/1.wav"}
CONFIG = tfx.proto.Input(splits=[{"name": "all", "pattern": "span-{SPAN}/*"}])


def test_the_newest_span_is_found(bucket, context):
    (artifact,) = context.run(AudioExampleGen(bucket.fill("in", SPANS), CONFIG))["examples"].get()
    assert (artifact.get_int_custom_property("span"), set(read(artifact.uri).rows)) == (10, NEWEST)


@pytest.mark.parametrize("bucket", ["s3"], indirect=True)
@pytest.mark.parametrize("given_to", ["pipeline", "component"])
def test_flags_reach_the_driver_and_no_secret_is_recorded(
    bucket, flags, context, tmp_path, given_to
):
    base = bucket.fill("in", SPANS)
    own, shared = (flags, []) if given_to == "component" else ([], flags)
    (made,) = run_locally(
        AudioExampleGen(base, CONFIG, beam_args=own), tmp_path, beam_pipeline_args=shared
    )
    outputs = context.run(AudioExampleGen(base, CONFIG, beam_args=own), beam_pipeline_args=shared)
    assert set(read(made).rows) == set(read(outputs["examples"].get()[0].uri).rows) == NEWEST
    assert "from-a-flag" in bucket.proxy.headers_seen["Authorization"]
    for root in (tmp_path, context.pipeline_root):
        assert not any(b"hush-hush" in content for content in contents(root).values())
