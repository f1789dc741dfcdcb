import json
import runpy

import pyarrow.parquet as pq
from tensorflow_metadata.proto.v0 import anomalies_pb2
from tfx import v1 as tfx

import tfx_audio
from tests.helpers import ROOT, save, tone
from tfx_audio.records.shard_file import ShardFile


def newest(out, step):
    return max((out / "pipeline" / step).iterdir(), key=lambda path: int(path.name))


def drifted(out):
    (path,) = newest(out, "DistributionValidator/anomalies").glob("*/*")
    return set(anomalies_pb2.Anomalies.FromString(path.read_bytes()).anomaly_info)


def test_a_second_span_reuses_the_first_ones_work(tmp_path, monkeypatch):
    def run(span, counts, level, epochs):
        for (label, hertz), count in zip({"low": 300, "high": 3000}.items(), counts, strict=True):
            for n in range(count):
                clip = tone(4000, hertz + 10 * n, seed=[span, n]) // level
                save(tmp_path / f"in/span-{span}/{label}/{n}.wav", clip)
        pipeline = create(str(tmp_path / "in"), str(tmp_path / "new"), str(out), epochs)
        tfx.orchestration.LocalDagRunner().run(pipeline)
        return json.loads((newest(out, "Trainer/model_run") / "history.json").read_text())

    create = runpy.run_path(str(ROOT / "pipelines/continuous_training.py"))["create_pipeline"]
    out = tmp_path / "out"
    for name, hertz in (("a", 350), ("b", 3050)):
        save(tmp_path / f"new/{name}.wav", tone(4000, hertz))
    cold = run(1, (20, 20), 1, 50)
    assert not drifted(out)

    def noted(shard, read=ShardFile.__iter__):
        # Transform's graph is written after its analysis.
        if len(list(out.glob("pipeline/AudioTransform/transform_graph/*"))) == 2 and not list(
            newest(out, "AudioTransform/transform_graph").glob("transform_fn")
        ):
            analysed.append(shard.path)
        return read(shard)

    analysed, first_span = [], newest(out, "Newest/examples")
    monkeypatch.setattr(ShardFile, "__iter__", noted)
    warm = run(2, (32, 8), 2, 20)
    assert drifted(out) == {"label", "rms"}
    assert len(tfx_audio.Records(newest(out, "Newest/examples"))) < 40
    # Once, for the sample that sizes the batches; its analyzers' sums came from the cache.
    assert sum(path.startswith(f"{first_span}/") for path in analysed) <= 1 < len(analysed)
    assert warm["epochs"][0]["val_loss"] < cold["epochs"][0]["val_loss"] / 2
    assert len(list((out / "model").iterdir())) == 2
    scored = pq.read_table(newest(out, "AudioBulkInferrer/inference_result")).to_pylist()
    assert {row["id"]: row["label"] for row in scored} == {"a.wav": "low", "b.wav": "high"}
