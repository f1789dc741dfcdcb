"""The sample rates and channels that may be asked for."""

from tfx_audio.common import checks
from tfx_audio.common.errors import OptionError

MAX_SAMPLE_RATE = 768_000
MAX_CHANNELS = 64


def target_rate(sample_rate: int | str | None) -> int | None:
    return None if sample_rate is None or sample_rate == "native" else int(sample_rate)


def check_audio_form(sample_rate: int | str | None, channels: int | str) -> None:
    if sample_rate not in (None, "native") and (
        checks.whole_number("sample_rate", sample_rate, least=100) > MAX_SAMPLE_RATE
    ):
        raise OptionError(f"sample_rate is {sample_rate}; the most is {MAX_SAMPLE_RATE:,} Hz.")
    if channels not in ("mono", "keep") and (type(channels) is not int or channels < 0):
        raise OptionError(
            f"channels is {channels!r}; give 'mono', 'keep', or the number of one channel, from 0."
        )
