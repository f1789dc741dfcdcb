"""The preprocessing_fn of `tfx-audio run`."""

from collections.abc import Mapping
from typing import Any

from tfx_audio.preprocessing import clips, normalization, vocabulary

FEATURES, LABEL = "features", "label"


def preprocessing_fn(
    inputs: Mapping[str, Any], custom_config: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Returns normalised `features` of [batch, (frames), width], and `label` ids.

    Args:
        inputs: A batch of records.
        custom_config: `features` is "log_mel" (the default), "mfcc" or "frames". The other keys
            are options of that step, such as `sample_rate`, `window` and `hop`.
    """
    options = dict(custom_config or {})
    kind, rate = options.pop(FEATURES, "log_mel"), options.get("sample_rate", 16_000)
    features = clips.named_features(clips.decode(inputs, sample_rate=rate), kind, **options)
    outputs = {
        FEATURES: normalization.normalize(features),
        **clips.audio_format(inputs, sample_rate=rate),
    }
    if LABEL in inputs:
        outputs[LABEL] = vocabulary.label_ids(inputs[LABEL])
    return outputs
