"""Mutates captures and audio files for a while: `python -m tests.fuzz SECONDS`.

Anything but samples or a DecodeError is a finding. It is saved under .cache/fuzz, to become a test.
"""

import gzip
import random
import sys
import time
import traceback

from tests import captures
from tests.decoding.test_calls import DATA, SEEDS, survives
from tests.helpers import ROOT, encoded, put, tone


def seeds():
    yield from SEEDS
    yield gzip.compress(captures.pcap(captures.stream(DATA[:800])))
    for link in captures.LINKS:
        for kind, size in ((3, 33), (4, 24), (9, 160), (96, 40)):
            packets = captures.stream(DATA[: 6 * size], size, kind=kind, flags=0x80 | size & 0x30)
            yield captures.pcapng([captures.invite("a=rtpmap:96 opus/48000/2"), *packets], link)
    for form in ("WAV", "RF64", "AIFF", "AU", "NIST", "FLAC", "OGG", "MP3", "CAF", "W64"):
        yield encoded(tone(300), format=form)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 2, 5, 20])):
        at = rng.randrange(min(len(data), rng.choice([64, 400, 10**6])) or 1)
        change = rng.choice([rng.randbytes(1), b"\0" * 4, b"\xff" * 2, b"9" * 6, b""])
        data[at : at + (len(change) or rng.randrange(30))] = change
    return bytes(data)


def main(seconds):
    rng, starts, findings = random.Random(0), list(seeds()), set()
    deadline, count = time.monotonic() + seconds, 0
    while time.monotonic() < deadline:
        data, count = mutated(rng.choice(starts), rng), count + 1
        try:
            survives(data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if (key := (type(error), place.filename, place.lineno)) not in findings:
                findings.add(key)
                print(put(ROOT / f".cache/fuzz/{count}", data), traceback.format_exc(-3))
    print(f"{count:,} inputs, {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
