"""tf.data helpers that stream arrays, generators and records into Keras. They need no TFX."""

from tfx_audio.data.feed import first
from tfx_audio.data.iterables import from_generator, from_source
from tfx_audio.data.records import from_records
from tfx_audio.data.windows import from_rows

__all__ = ["first", "from_generator", "from_records", "from_rows", "from_source"]
