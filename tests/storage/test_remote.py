"""Against an S3 server on loopback."""

import boto3
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

import tfx_audio
from tests.corpora.test_archives import pack
from tests.helpers import contents, encoded, save, tone
from tfx_audio import data
from tfx_audio.records import layout, verify
from tfx_audio.storage.locks import locked


@pytest.fixture(scope="module")
def s3():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", url)
        client = boto3.client("s3", endpoint_url=url)
        client.create_bucket(Bucket="audio")
        yield client
    server.stop()


def test_remote_source_and_output_equal_local_ones(s3, tmp_path, ingest):
    for n in range(6):
        save(tmp_path / "ab"[n % 2] / f"é [{n}].flac", tone(seed=n))
    pack(tmp_path / "more.tar.gz", {"a/x.wav": encoded(), "b/empty.wav": b""})
    for name, content in contents(tmp_path).items():
        s3.put_object(Bucket="audio", Key=f"corpus/{name}", Body=content)
    local = ingest(tmp_path)

    summary = tfx_audio.ingest("s3://audio/corpus", "s3://audio/out")
    assert (summary.splits, summary.rejected) == (local.summary.splits, 1)
    keys = [item["Key"] for item in s3.list_objects(Bucket="audio", Prefix="out/")["Contents"]]
    remote = {key[4:]: s3.get_object(Bucket="audio", Key=key)["Body"].read() for key in keys}
    # The fingerprint includes the sources' times.
    assert remote | {"dataset.json": b""} == contents(local.path) | {"dataset.json": b""}

    np.testing.assert_equal(
        tfx_audio.Records("s3://audio/out")[3], tfx_audio.Records(local.path)[3]
    )
    assert data.first(data.from_records("s3://audio/out"))["audio"].shape == (7, 1600)
    assert not list(verify.problems(layout.Dataset.open("s3://audio/out")))
    assert tfx_audio.ingest("s3://audio/corpus", "s3://audio/out") == summary


def test_write_goes_to_remote_storage_one_run_at_a_time(s3):
    with locked("s3://audio/rows"), pytest.raises(tfx_audio.DatasetError, match="Another run"):
        tfx_audio.write([{"n": 1}], "s3://audio/rows")
    tfx_audio.write([{"n": 1}], "s3://audio/rows")
    assert list(tfx_audio.Records("s3://audio/rows")) == [{"n": 1}]
