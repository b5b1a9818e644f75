"""`station-tools fit` and `synthesize`."""

import logging
from pathlib import Path

import click

import station
from station.cli.options import PATH, NumberRange, add_output_option, check_command_outputs, config_option
from station.cli.output import print_records
from station.core.errors import InputError
from station.core.outputs import write_output

log = logging.getLogger(__name__)

seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31), default=1, metavar="N", help="Seed of the random generator."
)


@click.command("fit")
@click.argument("song_paths", type=PATH, nargs=-1, required=True, metavar="SONG...")
@add_output_option("THEME.yaml", "The theme. A plot of the fit is written beside it.")
@config_option
def fit_theme(song_paths: tuple[Path, ...], output_path: Path, config_path: Path | None) -> None:
    """Fit the gestures of a theme to recorded songs.

    Give the clearest SONG first.
    """
    from station_tools.fitting import theme_fit
    from station_tools.fitting.plot import plot_fit
    from station_tools.synthesis.theme import write_theme

    if output_path.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{output_path}: unsupported theme format; use the extension .yaml")
    plot_path = output_path.with_suffix(".png")
    check_command_outputs([output_path, plot_path], song_paths)
    band_hz = station.load_config(config_path).detect.band_hz

    result = theme_fit.fit_theme(list(dict.fromkeys(song_paths)), band_hz)
    with write_output(output_path) as temporary_path:
        write_theme(result.theme, temporary_path)
    with write_output(plot_path) as temporary_path:
        plot_fit(result.renditions[0], band_hz, temporary_path)
    print_records([rendition.to_dict() for rendition in result.renditions])
    log.info("Saved %s. Check the fit in %s.", output_path, plot_path)


@click.command("synthesize")
@click.argument("theme_path", type=PATH, metavar="THEME.yaml")
@add_output_option("SONG.wav", "The audio file: WAV or FLAC.")
@click.option(
    "--count", type=click.IntRange(1, 10**6), metavar="N", help="Write N renditions: SONG-0001.wav and so on."
)
@seed_option
@click.option(
    "--distance", "distance_m", type=NumberRange(1, 500), metavar="M", help="Distance to the microphone."
)
@click.option(
    "--reverberation", "rt60_s", type=NumberRange(0.05, 5), metavar="S", help="Reverberation time (RT60)."
)
@click.option("--snr", "snr_db", type=NumberRange(-30, 100), metavar="DB", help="Add noise at this SNR.")
@config_option
def synthesize_theme(
    theme_path: Path,
    output_path: Path,
    count: int | None,
    seed: int,
    distance_m: float | None,
    rt60_s: float | None,
    snr_db: float | None,
    config_path: Path | None,
) -> None:
    """Synthesize songs of a theme with the syrinx model."""
    from station_tools.synthesis.rendering import RecordingConditions, list_output_paths, write_songs
    from station_tools.synthesis.theme import read_theme

    theme = read_theme(theme_path)
    if output_path.suffix.lower() not in (".wav", ".flac"):
        raise InputError(f"{output_path}: unsupported audio format; use the extension .wav or .flac")
    paths = list_output_paths(output_path, count)
    check_command_outputs(paths, [theme_path])
    conditions = RecordingConditions(distance_m=distance_m, reverberation_s=rt60_s, snr_db=snr_db)
    write_songs(theme, paths, conditions, seed=seed, is_varied=bool(count))
