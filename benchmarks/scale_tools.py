"""The parts of scale.py for start-up, array design, synthesis and training."""

import numpy as np
from measure import measure_command, print_result
from scale_audio import write_themes

from station_tools.synthesis.theme import write_theme
from support.scenes import generate_song, generate_theme, record_scene, write_audio, write_config
from support.surveys import measure_bearing, measure_distances

CLAPS_PER_SPOT = 4
SPOT_S = 3
TRAINING_STEP_COUNT = 10


def measure_startup(directory):
    """Measure commands that have no input."""
    config_path = write_config(directory)
    for name, command_line in {
        "peer: python": ["python", "-c", ""],
        "peer: import numpy": ["python", "-c", "import numpy"],
        "station --help": ["station", "--help"],
        "station-tools --help": ["station-tools", "--help"],
        "schema": ["station", "schema", "song"],
        "load_config": ["python", "-c", f"import station; station.load_config({str(config_path)!r})"],
        "open_library": [
            "python",
            "-c",
            f"import station; station.open_library({str(directory)!r}, create=True)",
        ],
    }.items():
        print_result(name, **measure_command(*command_line).metrics)


def measure_arrays(run):
    """Measure more spots and more distances."""
    rng = np.random.default_rng(1)
    config_options = ["--config", write_config(run.directory)]
    spots_m = rng.uniform((-10, -10, 1), (10, 10, 2), (run.scale(5), 3)).round(2).tolist()
    clap = 0.5 * rng.normal(size=400) * np.exp(-np.arange(400) / 80)
    claps = [
        (SPOT_S * spot_index + 0.5 + 0.6 * clap_index, clap, spot_m)
        for spot_index, spot_m in enumerate(spots_m)
        for clap_index in range(CLAPS_PER_SPOT)
    ]
    audio_path = write_audio(run.directory / "a.wav", record_scene(claps, SPOT_S * len(spots_m) + 1))
    table_path = run.directory / "a.csv"
    rows = (
        f"{SPOT_S * index},{SPOT_S * (index + 1)},{x},{y},{z}\n" for index, (x, y, z) in enumerate(spots_m)
    )
    table_path.write_text("start_s,end_s,x,y,z\n" + "".join(rows))
    options = ["--spots", table_path, *config_options]
    run.measure("calibrate", f"{len(spots_m)} spots", "station", "calibrate", audio_path, *options)

    # 4 microphones that are taped twice have 12 distances, and 16 microphones have 120.
    microphone_count = 4 if run.factor == 1 else 16
    angles = 2 * np.pi * np.arange(microphone_count) / microphone_count
    microphones_m = 10 * np.column_stack([np.sin(angles), np.cos(angles), 0 * angles])
    distances = (2 * measure_distances(microphones_m))[: run.scale(12)]
    rows = (f"{row.from_microphone},{row.to_microphone},{row.distance_m:.2f}\n" for row in distances)
    table_path.write_text("from,to,distance_m\n" + "".join(rows))
    options = ["--heights", *[1] * microphone_count, "--clockwise", *range(1, microphone_count + 1)]
    options += ["--bearing", 1, 2, measure_bearing(microphones_m).degrees]
    run.measure("survey", f"{len(distances)} distances", "station-tools", "survey", table_path, *options)


def measure_planning(run):
    """Measure ten times the study area."""
    radius_m = round(20 * run.factor**0.5)
    options = [
        "--config",
        write_config(run.directory),
        "--radius",
        radius_m,
        "--out",
        run.directory / "a.png",
    ]
    run.measure("plan", f"a radius of {radius_m} m", "station-tools", "plan", *options)


def measure_synthesis(run):
    """Measure more songs to fit and to synthesize."""
    theme_path = run.directory / "a.yaml"
    write_theme(generate_theme(0), theme_path)
    options = ["--count", run.scale(20), "--distance", 10, "--snr", 20, "--out", run.directory / "a.wav"]
    run.measure("synthesize", f"{run.scale(20)} songs", "station-tools", "synthesize", theme_path, *options)
    paths = [
        write_audio(run.directory / f"{take}.wav", generate_song(0, take)) for take in range(run.scale(1))
    ]
    run.measure(
        "fit", f"{len(paths)} songs", "station-tools", "fit", *paths, "--out", run.directory / "b.yaml"
    )


def measure_demo(run):
    """Measure a longer demonstration."""
    run.measure("demo", f"{run.scale(6)} s", "station-tools", "demo", "--seconds", run.scale(6))


def measure_training(directory):
    """Measure each training with few steps, so that the time is mostly that of its preparation."""
    write_themes(directory / "songs", 3)
    steps = ["--steps", TRAINING_STEP_COUNT]
    for command, arguments in {
        "train themes": [directory / "songs", *steps],
        "train encoder": steps,
        "train encoder --species": steps,
        "train detector": steps,
        "train localizer": ["--config", write_config(directory), "--folds", 2, "--epochs", 1],
    }.items():
        measurement = measure_command(
            "station-tools", *command.split(), *arguments, "--out", directory / "a.tflite"
        )
        print_result(command, **measurement.metrics)
