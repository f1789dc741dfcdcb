"""The preprocessing_fn of `tfx-audio run`."""

from collections.abc import Mapping
from typing import Any

from tfx_audio.common.checks import one_of
from tfx_audio.features.spectral import window_and_hop
from tfx_audio.preprocessing import analysis, clips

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
    kind = options.pop(FEATURES, "log_mel")
    one_of(FEATURES, kind, ("log_mel", "mfcc", "frames"))
    rate = options.pop("sample_rate", 16_000)
    waveforms = clips.decode(inputs, sample_rate=rate)
    if kind == "frames":
        window, hop = window_and_hop(rate, options.pop("window", None), options.pop("hop", None))
        features = clips.frame(waveforms, window=window, hop=hop, **options)
    else:
        features = getattr(clips, kind)(waveforms, sample_rate=rate, **options)
    outputs = {
        FEATURES: analysis.normalize(features),
        **clips.audio_format(inputs, sample_rate=rate),
    }
    if LABEL in inputs:
        outputs[LABEL] = analysis.label_ids(inputs[LABEL])
    return outputs
