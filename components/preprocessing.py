"""A Transform module to copy and edit: `AudioTransform(module_file=...)`.

Clips stay ragged and are framed one at a time in float32, so memory does not depend on their
lengths or on the batch. To compute this while training instead of storing it, give
AudioTransform `materialize=False`, and give the Trainer the raw examples.
"""

from typing import Any

from tfx_audio import preprocessing


def preprocessing_fn(inputs: dict[str, Any], custom_config: dict[str, Any]) -> dict[str, Any]:
    """Returns `features` of [batch, (frames), width] and `label` ids, for the trainer."""
    options = dict(custom_config)
    name, rate = options.pop("features", "log_mel"), options.get("sample_rate", 16_000)
    waveforms = preprocessing.decode(inputs, sample_rate=rate)
    features = preprocessing.named_features(waveforms, name, **options)
    return {
        "features": preprocessing.normalize(features),
        "label": preprocessing.label_ids(inputs["label"]),
        **preprocessing.audio_format(inputs, sample_rate=rate),
    }
