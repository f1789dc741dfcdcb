"""Does memory stay flat from ExampleGen to Pusher as captures are added?"""

import io
import struct
from pathlib import Path

import dpkt
import soundfile

from benchmarks import corpus
from benchmarks.pipeline_memory import compare_runs


def write_call(path: Path, seed: int) -> None:
    """Writes thirty seconds of G.711 in packets of 20 ms."""
    encoded = io.BytesIO()
    soundfile.write(encoded, corpus.voice(seed, 30, 8000), 8000, "ULAW", format="RAW")
    audio = encoded.getvalue()
    udp = dpkt.udp.UDP(sport=4000, dport=5000, ulen=180, data=bytes(172))
    packet = dpkt.ip.IP(src=b"\x7f\0\0\1", dst=b"\x7f\0\0\2", p=17, data=udp)
    headers = bytes(dpkt.ethernet.Ethernet(data=packet))[:-172]
    with open(path, "wb") as file:
        dpkt.pcap.Writer(file).writepkts(
            (
                n / 50,
                headers
                + struct.pack(">BBHII", 128, 0, n, 160 * n, seed)
                + audio[160 * n : 160 * n + 160],
            )
            for n in range(1500)
        )


def main(work: Path, repeats: int) -> None:
    corpora = {
        f"{count:,} captures": corpus.made(
            work / f"{count}-calls", lambda path, n=count: corpus.fill(path, n, write_call, "pcap")
        )
        for count in (350, 5000)
    }
    compare_runs(
        "Thirty-second G.711 calls", work, corpora, "--sample-rate", "8000", "--epochs", "3"
    )
