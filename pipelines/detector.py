"""Trains Keras to say which events are heard in each 40 ms of a recording. No TFX.

tfx-audio ingest CORPUS DATASET --annotations events --splits train=8,eval=2
python pipelines/detector.py DATASET [EPOCHS]
"""

import sys
from typing import Any

import keras

import tfx_audio
from tfx_audio import data, features


def batches(dataset: str, split: str) -> Any:
    steps = [features.SpeedChange(), features.AddNoise(min_snr_db=15, probability=0.5)]
    return data.from_records(
        dataset,
        split=split,
        label="event_labels",
        features="log_mel",
        label_hop=640,  # Four frames of features, as the model's two strides make it.
        mask=True,
        batch_size=16,
        crop=48_000,
        random_crop="by_length",
        shuffle=True,
        augment=steps if split == "train" else None,
    )


def build(classes: int) -> keras.Model:
    inputs = {"features": keras.Input([None, 64]), "mask": keras.Input([None], dtype="bool")}
    x = keras.layers.BatchNormalization(momentum=0.8)(inputs["features"], mask=inputs["mask"])
    for stride in (2, 2, 1, 1):
        x = keras.layers.Conv1D(96, 5, stride, "same", activation="relu")(x)
    return keras.Model(inputs, keras.layers.Dense(classes, activation="sigmoid")(x))


def main(dataset: str, epochs: int = 20) -> float:
    model = build(len(tfx_audio.Records(dataset).classes("event_labels")))
    # The batches' sample weights keep padding out of the loss and of this.
    precision = keras.metrics.AUC(curve="PR", name="precision")
    model.compile(keras.optimizers.Adam(2e-3), "binary_crossentropy", weighted_metrics=[precision])
    model.fit(batches(dataset, "train"), epochs=epochs, shuffle=False, verbose=2)
    return float(model.evaluate(batches(dataset, "eval"), verbose=0)[1])


if __name__ == "__main__":
    print(f"Area under precision and recall: {main(sys.argv[1], *map(int, sys.argv[2:])):.3f}")
