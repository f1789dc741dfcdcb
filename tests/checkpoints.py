"""A Whisper checkpoint with random weights, small enough to be quick."""

import json

import numpy as np
import safetensors.numpy


def save_whisper(folder, *, width=96, layers=2, dtype=np.float32):
    shapes = {"conv1": (width, 80, 3), "conv2": (width, width, 3)}
    for layer in range(layers):
        square = {f"self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
        others = {"fc1": (32, width), "fc2": (width, 32)}
        norms = dict.fromkeys(["self_attn_layer_norm", "final_layer_norm"], (width,))
        shapes |= {f"layers.{layer}.{n}": shape for n, shape in (square | others | norms).items()}
    rng, weights = np.random.default_rng(0), {"embed_positions.weight": np.zeros((1500, width))}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        weights[f"{name}.bias"] = np.zeros(shape[0])
    folder.mkdir(parents=True, exist_ok=True)
    stored = {f"model.encoder.{name}": value.astype(dtype) for name, value in weights.items()}
    safetensors.numpy.save_file(stored, folder / "model.safetensors")
    sizes = {"encoder_layers": layers, "encoder_attention_heads": 2, "d_model": width}
    (folder / "config.json").write_text(
        json.dumps({"model_type": "whisper", "num_mel_bins": 80} | sizes)
    )
    return folder
