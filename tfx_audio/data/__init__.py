"""tf.data helpers."""
