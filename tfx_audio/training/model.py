"""A small classifier for clips of any length."""

import keras

_WIDTHS = (64, 96, 128, 128)


def build_model(width: int, classes: int) -> keras.Model:
    """Returns a convolutional network over time, whose result does not depend on padding.

    It takes `features` of [batch, frames, width] and a `mask` of [batch, frames, 1] that is 1 on
    real frames and 0 on padding. It gives probabilities of [batch, classes].
    """
    layers = keras.layers
    inputs = {
        "features": keras.Input((None, width), name="features"),
        "mask": keras.Input((None, 1), name="mask"),
    }
    hidden, mask = inputs["features"], inputs["mask"]
    for depth, filters in enumerate(_WIDTHS):
        if depth:
            hidden, mask = (layers.MaxPooling1D(padding="same")(x) for x in (hidden, mask))
        hidden = layers.Conv1D(filters, 5, padding="same")(hidden)
        # Normalised within each frame, so that no statistic sees the padding or the batch.
        hidden = layers.ReLU()(layers.LayerNormalization()(hidden)) * mask
    mean = keras.ops.sum(hidden, axis=1) / keras.ops.sum(mask, axis=1)
    pooled = layers.Concatenate()([mean, keras.ops.max(hidden, axis=1)])
    probabilities = layers.Dense(classes, activation="softmax")(layers.Dropout(0.2)(pooled))
    return keras.Model(inputs, probabilities)
