"""Trains Keras to give a clip any number of tags. No TFX.

tfx-audio ingest CORPUS DATASET --label-separator , --splits train=8,eval=2
python pipelines/tagger.py DATASET [EPOCHS]
"""

import sys
from typing import Any

import keras

import tfx_audio
from tfx_audio import data, features


def batches(dataset: str, split: str) -> Any:
    is_training = split == "train"
    steps = [features.SpeedChange(probability=0.5), features.Mixup(), features.SpecAugment()]
    return data.from_records(
        dataset,
        split=split,
        label="labels",
        features="log_mel",
        mask=True,
        batch_size=16,
        crop=160_000,
        random_crop=is_training,
        balance="labels" if is_training else None,
        augment=steps if is_training else None,
    )


def build(tags: int) -> keras.Model:
    inputs = {"features": keras.Input([None, 64]), "mask": keras.Input([None], dtype="bool")}
    x = keras.layers.BatchNormalization(momentum=0.8)(inputs["features"], mask=inputs["mask"])
    for stride in (2, 2, 1):
        x = keras.layers.Conv1D(96, 7, stride, "same", activation="relu")(x)
    # A tag is present if any moment has it.
    x = keras.layers.GlobalMaxPooling1D()(keras.layers.Dense(tags)(x))
    return keras.Model(inputs, keras.layers.Activation("sigmoid")(x))


def main(dataset: str, epochs: int = 20) -> float:
    model = build(len(tfx_audio.Records(dataset).classes("labels")))
    precision = keras.metrics.AUC(curve="PR", multi_label=True, name="precision")
    model.compile(keras.optimizers.Adam(2e-3), "binary_crossentropy", metrics=[precision])
    model.fit(batches(dataset, "train"), epochs=epochs, shuffle=False, verbose=2)
    return float(model.evaluate(batches(dataset, "eval"), verbose=0)[1])


if __name__ == "__main__":
    print(f"Mean area under precision and recall: {main(sys.argv[1], *map(int, sys.argv[2:])):.3f}")
