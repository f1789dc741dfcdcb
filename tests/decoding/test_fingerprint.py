import io

import numpy as np
import pytest
import soundfile
import soxr

import tfx_audio
from tests.helpers import encoded, tone, voice
from tfx_audio.cli import demo
from tfx_audio.decoding import fingerprint
from tfx_audio.records import fingerprints
from tfx_audio.records.fingerprints import NO_TWIN, Fingerprints

RATE, MEMORY = 16_000, 1 << 20


def of(clips, rate=RATE):
    made = (fingerprint.of(np.reshape(clip, (len(clip), -1)), rate) for clip in clips)
    return np.frombuffer(b"".join(made), fingerprint.DTYPE)


def through(samples, **options):
    return soundfile.read(io.BytesIO(encoded(samples, **options)))[0]


def pairs_of_copies(prints):
    found = []
    for n in range(len(prints)):
        near = (
            n
            + 1
            + np.flatnonzero(
                fingerprint.wrong_bits(prints["bits"][n], prints["bits"][n + 1 :]) < 100
            )
        )
        found += [
            (n, other)
            for other in near[fingerprint.are_copies(prints[[n] * len(near)], prints[near])]
        ]
    return found


CHANGES = {
    "quieter": lambda x: (through(x / 10), RATE),
    "inverted stereo": lambda x: (np.stack([-x, -x], 1), RATE),
    "telephone": lambda x: (through(soxr.resample(x, RATE, 8000), rate=8000, subtype="ULAW"), 8000),
    "11 kHz": lambda x: (soxr.resample(x, RATE, 11_025), 11_025),
    "44 kHz": lambda x: (soxr.resample(x, RATE, 44_100), 44_100),
    "mp3": lambda x: (through(x, format="MP3"), RATE),
    "vorbis": lambda x: (through(x, format="OGG"), RATE),
    "opus": lambda x: (through(x, format="OGG", subtype="OPUS"), RATE),
    "a codec's delay": lambda x: (np.pad(x, (1105, 900)), RATE),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_copy_is_found_among_others(change):
    clips = [voice(seed, 0.3 + seed / 10) for seed in range(20)]
    copies = [CHANGES[change](clip) for clip in clips[::4]]
    sought = np.concatenate([of([samples], rate) for samples, rate in copies] + [of([voice(99)])])
    found = fingerprints.twins(*(Fingerprints.joined([p]) for p in (sought, of(clips))), MEMORY)
    assert found.tolist() == [0, 4, 8, 12, 16, NO_TWIN]


def test_steady_sounds_are_copies_only_if_their_samples_match():
    time, rng = np.arange(8000) / RATE, np.random.default_rng(0)
    beeps = [
        np.sin(2 * np.pi * pitch * time[:length]) * (time[:length] % 0.1 < 0.05)
        for pitch, length in zip(
            rng.uniform(400, 900, 200), rng.integers(4800, 8000, 200), strict=True
        )
    ]
    background = rng.normal(0, 0.05, 8000)
    distinct = [
        *beeps,
        *(np.sin(2 * np.pi * pitch * (time + 5 * time**2)) for pitch in range(400, 450)),
        *(tone(seed=seed) for seed in range(50)),
        *(tone(4000, hertz) for hertz in range(300, 500, 10)),
        *(background + 0.3 * np.sin(2 * np.pi * hertz * time) for hertz in (0, 440, 2000, 6000)),
        *(demo.sound(kind, seed) for kind in demo.SOUNDS for seed in range(61)),
        *[np.zeros(800)] * 2,
    ]
    assert pairs_of_copies(of(distinct)) == []
    assert pairs_of_copies(of([tone(seed=1), tone(seed=1) / 3, beeps[0], beeps[0]])) == [
        (0, 1),
        (2, 3),
    ]


@pytest.mark.parametrize("corpus", ["fsdd", "an4", "finch"])
def test_no_two_takes_in_a_public_corpus_are_copies(real_data, corpus):
    paths = [
        p for p in (real_data / "corpora" / corpus).rglob("*.*") if p.suffix in (".wav", ".flac")
    ]
    prints = np.concatenate([of([x], rate) for x, rate in map(tfx_audio.read_audio, paths)])
    assert (len(prints) > 400, pairs_of_copies(prints)) == (True, [])


def test_the_search_compares_few_pairs_and_any_budget_finds_the_same(monkeypatch):
    rng, count, compared = np.random.default_rng(0), 20_000, []
    known, sought = np.zeros((2, count), fingerprint.DTYPE)
    for prints in (known, sought):
        prints["bits"], prints["digest"] = (
            rng.integers(0, 256, (count, 40)),
            rng.integers(1, 2**63, count),
        )
    sought["bits"][::100] = known["bits"][::-100] ^ np.packbits(
        rng.random((200, 320)) < 0.08, axis=1
    )
    expected = np.full(count, NO_TWIN)
    expected[::100] = np.arange(count)[::-100]

    def counted(first, second, compare=fingerprint.are_copies):
        compared.append(len(first))
        return compare(first, second)

    monkeypatch.setattr(fingerprint, "are_copies", counted)
    for memory in (1, 256 * MEMORY):
        found = fingerprints.twins(
            Fingerprints.joined([sought]), Fingerprints.joined([known]), memory
        )
        np.testing.assert_array_equal(found, expected)
    assert sum(compared) < count
