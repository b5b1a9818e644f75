"""The processor time and memory of `station analyze` on four channels, beside BirdNET on one.

Each workload is repeated to 20 minutes, and 50 themes are enrolled. The time includes the start-up.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common.options import Options
from benchmarks.cost.workloads import create_library, load_workload
from benchmarks.measure import measure_command, print_result
from benchmarks.peers.birdnet import BirdNetDetector
from benchmarks.rendering.signals import write_audio
from support.scenes import write_config

WORKLOADS = ("silence", "open", "woodland", "chorus", "real chorus")
DURATION_S = 1200


def run_benchmark(options: Options) -> None:
    """Print the cost of each workload. BirdNET is timed after each, since the processor's speed drifts."""
    duration_s = options.select_size(DURATION_S, 30)
    birdnet = BirdNetDetector()
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        library_directory = create_library(directory / "library", options)
        for name in WORKLOADS:
            workload = load_workload(name, options)
            audio_path = write_audio(directory / "audio.wav", workload.repeat_audio(duration_s))
            config_path = write_config(directory, workload.array)
            run = measure_command(
                "station", "analyze", audio_path, "--config", config_path, "--library", library_directory
            )
            cpu_s_per_hour = run.cpu_s * 3600 / duration_s
            birdnet_cpu_s_per_hour = birdnet.measure_cpu_s_per_hour()
            print_result(
                name,
                songs_per_hour=round(len(run.output_lines) * 3600 / duration_s),
                cpu_s_per_hour=cpu_s_per_hour,
                birdnet_cpu_s_per_hour=birdnet_cpu_s_per_hour,
                cpu_vs_birdnet=cpu_s_per_hour / birdnet_cpu_s_per_hour,
                peak_mb=run.peak_mb,
            )
