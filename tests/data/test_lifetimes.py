"""Datasets end with the program, are freed when dropped, and resume under Keras."""

import gc
import subprocess
import sys
import weakref

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfx_audio
from tfx_audio import data

BUSY_AT_EXIT = """
import sys, time
import numpy as np, tensorflow as tf
from tfx_audio import data

class Slow:
    def __len__(self): return 10_000
    def __getitem__(self, n): time.sleep(0.002); return np.ones(3)

plain, zipped = sys.argv[1:]
datasets = [
    data.from_records(plain, batch_size=4, features="log_mel").repeat().prefetch(50),
    data.from_records(zipped, batch_size=4, shuffle=True).repeat().prefetch(50),
    data.from_rows(np.ones((5000, 400)), window=50, hop=25),
    data.from_source(Slow()),
    data.from_generator(lambda: (Slow()[n] for n in range(10_000))),
]
kept = [iter(dataset) for dataset in datasets]
step = tf.function(lambda: next(kept[0]))
step(), list(map(next, kept))
print("the end", file=sys.stderr)
"""

COLLECTED_WHILE_BUSY = """
import gc, time
import numpy as np
from tfx_audio import data

class Collecting:
    def __len__(self): return 10_000
    def __getitem__(self, n): time.sleep(0.02); gc.collect(2 * (n == 2)); return np.ones(3)

dataset = data.from_source(Collecting(), batch_size=1)
for _ in range(3):
    cycle = [iter(dataset)]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    time.sleep(0.5)
"""

UNDER_A_STRATEGY = """
import runpy, sys, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
runpy.run_path(sys.argv[1])["check_resuming"](tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]))
"""


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done


def test_a_script_that_keeps_busy_iterators_exits_quietly(sounds, ingest):
    paths = [ingest(sounds, compression=form).path for form in (None, "gzip")]
    assert python(BUSY_AT_EXIT, *paths).stderr.endswith("the end\n")


def test_an_iterator_that_is_collected_while_it_reads_does_not_wait_for_itself():
    assert "Exception" not in python(COLLECTED_WHILE_BUSY).stderr


def fitted(strategy, make, epochs):
    """Returns the sum of the labels in each step of each epoch."""
    seen = []

    class Model(keras.Sequential):
        def train_step(self, batch):
            return {"sum": tf.reduce_sum(tf.cast(batch[1], tf.float32)), "loss": 0.0}

    with strategy.scope():
        model = Model([keras.layers.Flatten(), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
    watch = keras.callbacks.LambdaCallback(
        on_epoch_begin=lambda *_: seen.append([]),
        on_train_batch_end=lambda _, logs: seen[-1].append(float(logs["sum"])),
    )
    model.fit(make(), epochs=epochs, shuffle=False, verbose=0, callbacks=[watch])
    return seen


def check_resuming(strategy):
    def rows(**start):
        x, y = np.ones((400, 8)), np.arange(400.0)[:, None]
        return lambda: data.from_rows(x, y, window=4, hop=4, batch_size=4, shuffle=True, **start)

    unbroken = fitted(strategy, rows(), 4)
    resumed = fitted(strategy, rows(start_epoch=1, start_batch=90), 3)
    assert list(map(len, resumed)) == [10, 100, 100]
    assert resumed == [unbroken[1][90:], *unbroken[2:]]


def test_a_resumed_fit_ends_its_epoch_and_then_has_whole_ones():
    check_resuming(tf.distribute.get_strategy())


def test_it_does_under_a_strategy_too():
    python(UNDER_A_STRATEGY, __file__)


@pytest.mark.parametrize("batching", [{"batch_size": 1}, {"batch_seconds": 0.001}])
def test_it_does_on_the_streaming_reader_too(tmp_path, batching):
    rows = ({"audio": np.ones(8, np.float32), "sample_rate": 8000, "n": n} for n in range(20))
    tfx_audio.write(rows, tmp_path, compression="gzip")
    dataset = data.from_records(tmp_path, label="n", start_batch=17, **batching)
    assert list(map(len, fitted(tf.distribute.get_strategy(), lambda: dataset, 2))) == [3, 20]


class Rows(list):
    """A list that a weak reference can follow."""


@pytest.mark.parametrize(
    ("held", "make"),
    [
        (lambda: np.ones((99, 8)), lambda x: data.from_rows(x, window=4, hop=4)),
        (lambda: Rows(range(999)), data.from_source),
        (lambda: Rows(range(999)), data.from_generator),
    ],
)
def test_what_a_dataset_reads_lives_as_long_as_any_use_of_it(held, make):
    source = held()
    # Only TensorFlow's own side holds the inner dataset.
    outer = tf.data.Dataset.from_tensors(make(source)).flat_map(lambda inner: inner)
    count, source = len(source), weakref.ref(source)
    gc.collect()
    assert sum(map(len, outer)) == count
    next(abandoned := iter(outer))
    del outer, abandoned
    for _ in range(3):
        gc.collect()
    assert source() is None


def test_an_abandoned_pass_closes_its_generator():
    closed = []

    def rows():
        try:
            yield from range(100_000)
        finally:
            closed.append(True)

    dataset = data.from_generator(rows)
    for _ in range(4):
        data.first(dataset)
    assert len(closed) >= 3
