"""A sounddevice stream that discards the virtual recorder's six channels until it is killed."""

import signal

import sounddevice

if __name__ == "__main__":
    with sounddevice.RawInputStream(
        44_100,
        blocksize=2048,
        device="vmic",
        channels=6,
        dtype="float32",
        latency=0.1,
        callback=lambda *_: None,
    ):
        signal.pause()
