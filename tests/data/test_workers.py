"""Two processes train in step, under a MultiWorkerMirroredStrategy on loopback."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest

import tfx_audio

WORKER = """
import json, sys
import tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
import tfx_audio
from tfx_audio import data, features

tf.random.set_seed(strategy.cluster_resolver.task_id)
view = tfx_audio.Records(sys.argv[1]).where(lambda row: row["n"] < 96)
common = dict(columns=["audio", "n"], label="label", shuffle=True, drop_remainder=True)
ways = {
    "shuffled": dict(batch_size=4, augment=[features.RandomGain()]),
    "by duration": dict(batch_seconds=2),
    "ops": dict(batch_size=4, reader="tensorflow"),
    "balanced": dict(batch_size=4, balance="label"),
}
with strategy.scope():
    total = tf.Variable(0.0, aggregation=tf.VariableAggregation.SUM)

@tf.function(reduce_retracing=True)
def step(labels):
    strategy.run(lambda y: total.assign_add(tf.cast(tf.reduce_sum(y), tf.float32)), [labels])

def epoch(spread):
    before, seen = float(total.numpy()), []
    for x, y in spread:
        step(y)
        seen += strategy.experimental_local_results(x["n"])[0].numpy().tolist()
    return seen, float(total.numpy()) - before

found = {
    name: epoch(strategy.distribute_datasets_from_function(
        lambda context: data.from_records(view, shard=context, **common, **options)
    ))
    for name, options in ways.items()
}
unsharded = data.from_records(view, batch_size=8, **common)
found["by the strategy"] = epoch(strategy.experimental_distribute_dataset(unsharded))
print(json.dumps(found))
"""


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    rows = (
        {
            "audio": np.ones(100 + 7 * n, "f4"),
            "sample_rate": 1000,
            "n": n,
            "label": "ab"[n % 8 == 0],
        }
        for n in range(100)
    )
    tfx_audio.write(rows, folder, shard_bytes="20KiB")
    cluster = {"worker": [free_address(), free_address()]}
    workers = []
    try:
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = os.environ | {"TF_CONFIG": config, "no_proxy": "127.0.0.1"}
            command = [sys.executable, "-c", WORKER, folder]
            workers.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
        return [json.loads(worker.communicate(timeout=300)[0]) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


@pytest.mark.parametrize("way", ["shuffled", "by duration", "ops", "by the strategy"])
def test_the_workers_see_each_record_of_a_view_once(results, way):
    (first, total), (second, same) = (result[way] for result in results)
    assert sorted(first + second) == list(range(96))
    assert first and second
    assert total == same == 12


def test_they_share_a_balanced_epoch(results):
    (first, total), (second, same) = (result["balanced"] for result in results)
    assert len(first) == len(second) == total == same == 48
