"""The capture process: python -m station.audio.capture_process DEVICE MICROPHONE_COUNT [CHANNEL...]

PortAudio blocks indefinitely when a device freezes, and enumerates devices only once. It therefore runs in
a separate process, which can be killed and restarted. To save memory, that process does not import numpy.

It speaks `capture_protocol`. Its error messages are published in the status and stored with the run.
"""

import ctypes
import ctypes.util
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from station.audio.capture_protocol import PERIOD_FRAMES, BlockServer, write_stream_header
from station.audio.channels import select_channels
from station.core.constants import SAMPLE_RATE_HZ

BUFFER_PERIODS = 28  # 1.3 s at 44.1 kHz. A driver may grant fewer
FALLBACK_SAMPLE_RATES_HZ = (48_000, 96_000)
ALSA_DIRECTORY = Path("/proc/asound")


def explain_missing_device(device_name: str, alsa_directory: Path = ALSA_DIRECTORY) -> str | None:
    """Return why PortAudio omits a card, which it does if it cannot open it. None if ALSA lacks it too."""
    with suppress(OSError):
        card_list = (alsa_directory / "cards").read_text(errors="replace")
        for card_number, description in re.findall(r"(?m)^ *(\d+) \[.*\]: (.*)$", card_list):
            if device_name.lower() in description.lower():
                return _explain_unavailable_card(alsa_directory / f"card{card_number}")
    return None


def _explain_unavailable_card(card_directory: Path) -> str:
    for status_path in card_directory.glob("pcm*c/sub*/status"):
        owner_pid = re.search(r"owner_pid *: *(\d+)", status_path.read_text())
        if owner_pid:
            return f"is in use by process {owner_pid[1]}, such as PipeWire; stop that program"
    return "is plugged in, but cannot be opened; add the user to the group audio, or restart the service"


def _select_sample_rate(sounddevice: Any, device: dict[str, Any], channel_count: int) -> int:
    """Prefer the pipeline's rate. A hardware device does not resample, and may support only 48 kHz."""
    for sample_rate_hz in (SAMPLE_RATE_HZ, *FALLBACK_SAMPLE_RATES_HZ):
        with suppress(sounddevice.PortAudioError):
            sounddevice.check_input_settings(
                device["index"], channel_count, "float32", samplerate=sample_rate_hz
            )
            return sample_rate_hz
    return int(device["default_samplerate"])


def _find_input_device(devices: Sequence[dict[str, Any]], device_name: str) -> dict[str, Any]:
    """Return the input with exactly this name, or else the substring match with the most channels."""
    inputs = [device for device in devices if device["max_input_channels"]]
    matches = [device for device in inputs if device_name.lower() in device["name"].lower()]
    if not matches:
        input_names = ", ".join(device["name"] for device in inputs) or "none"
        absent_message = f"is not among the inputs ({input_names}); plug it in, or set audio.device"
        raise ValueError(explain_missing_device(device_name) or absent_message)
    return min(matches, key=lambda device: (device["name"] != device_name, -device["max_input_channels"]))


def _stream_audio(device_name: str, microphone_count: int, requested_channels: list[int]) -> NoReturn:
    import sounddevice

    device = _find_input_device(sounddevice.query_devices(), device_name)
    highest_channel = max([microphone_count, *requested_channels])
    if device["max_input_channels"] == 2 < highest_channel and "H6" in device["name"]:
        raise ValueError("is in Stereo Mix mode; choose Multi Track in its USB menu")
    channel_indices = select_channels(device["max_input_channels"], requested_channels, microphone_count)
    channel_count = max(channel_indices) + 1
    sample_rate_hz = _select_sample_rate(sounddevice, device, channel_count)
    # PortAudio divides a buffer into 4 periods by default, and each would then delay a song by a third of a
    # second. sounddevice does not wrap this function of pa_linux_alsa.h.
    ctypes.CDLL(ctypes.util.find_library("portaudio")).PaAlsa_SetNumPeriods(BUFFER_PERIODS + 2)
    stream = sounddevice.RawInputStream(
        samplerate=sample_rate_hz,
        blocksize=PERIOD_FRAMES,
        device=device["index"],
        channels=channel_count,
        dtype="float32",
        latency=BUFFER_PERIODS * PERIOD_FRAMES / sample_rate_hz,
    )
    stream.start()
    server = BlockServer(
        stream, channel_count=channel_count, sample_rate_hz=sample_rate_hz, buffer_s=stream.latency
    )
    server.serve_requests(channel_indices)


def main() -> NoReturn:
    """Stream audio to standard output until the device or the pipe fails."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    try:
        _stream_audio(sys.argv[1], int(sys.argv[2]), [int(argument) for argument in sys.argv[3:]])
    except ValueError as error:
        write_stream_header({"error": str(error)})
    except Exception as error:  # standard error is discarded, so every PortAudio error is reported here
        is_library_missing = "library not found" in str(error)
        remedy = "install libportaudio2" if is_library_missing else "check that no other program uses it"
        write_stream_header({"error": f"cannot be opened ({error}); {remedy}"})
    os._exit(1)


if __name__ == "__main__":
    main()
