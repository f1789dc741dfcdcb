"""Loading a pushed model and predicting with it. Needs TensorFlow, but not TFX."""
