"""A Transform module to copy and edit: `AudioTransform(module_file=...)`.

Clips stay ragged and are framed one at a time in float32, so memory does not depend on their
lengths or on the batch. To compute this while training, of augmented audio, give AudioTransform
`materialize=False`, and give the Trainer the raw examples.
"""

from typing import Any

from tfx_audio import preprocessing


def preprocessing_fn(inputs: dict[str, Any], custom_config: dict[str, Any]) -> dict[str, Any]:
    """Returns `features` of [batch, (frames), width] and the targets, for the trainer."""
    options = dict(custom_config)
    target, rate = options.pop("target", None), options.pop("sample_rate", 16_000)
    waveforms = preprocessing.decode(inputs, sample_rate=rate)
    if "encoder" in options:
        features = preprocessing.encode(waveforms, **options)
    else:
        name = options.pop("features", "log_mel")
        features = preprocessing.named_features(waveforms, name, sample_rate=rate, **options)
        features = preprocessing.normalize(features)
    return {
        "features": features,
        **preprocessing.targets(inputs, target),
        **preprocessing.audio_format(inputs, sample_rate=rate),
    }
