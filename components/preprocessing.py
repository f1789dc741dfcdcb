"""A Transform module to copy and edit: `AudioTransform(module_file=...)`.

Clips stay ragged and are framed one at a time in float32, so memory does not depend on their
lengths or on the batch. To compute this while training instead of storing it, give
AudioTransform `materialize=False`, and give the Trainer the raw examples.
"""

from typing import Any

from tfx_audio import preprocessing


def preprocessing_fn(inputs: dict[str, Any], custom_config: dict[str, Any]) -> dict[str, Any]:
    """Returns `features` of [batch, (frames), width] and `label` ids, for the trainer."""
    rate = custom_config.get("sample_rate", 16_000)
    window = custom_config.get("window", rate // 40)
    hop = custom_config.get("hop", rate // 100)

    waveforms = preprocessing.decode(inputs, sample_rate=rate)
    if custom_config.get("features") == "frames":
        features = preprocessing.frame(waveforms, window=window, hop=hop)
    elif custom_config.get("features") == "mfcc":
        features = preprocessing.mfcc(waveforms, sample_rate=rate, window=window, hop=hop)
    else:
        features = preprocessing.log_mel(waveforms, sample_rate=rate, window=window, hop=hop)
    return {
        "features": preprocessing.normalize(features),
        "label": preprocessing.label_ids(inputs["label"]),
        **preprocessing.audio_format(inputs, sample_rate=rate),
    }
