"""`station-tools train` and its subcommands."""

import logging
from pathlib import Path

import click

import station
from station.cli.options import PATH, NumberRange, add_output_option, check_command_outputs, config_option
from station.cli.output import print_records
from station_tools.cli.synthesis import seed_option

log = logging.getLogger(__name__)

model_output_option = add_output_option("MODEL.tflite", "The model to write.")
from_scratch_option = click.option(
    "--from-scratch", is_flag=True, help="Start from random weights, also with a DIRECTORY."
)


@click.group("train", no_args_is_help=False)
def train_group() -> None:
    """Train a neural network."""


@train_group.command("themes")
@click.argument("directory", type=PATH)
@model_output_option
@click.option(
    "--steps",
    "step_count",
    type=click.IntRange(1, 10**5),
    metavar="N",
    help="Batches of 32 songs.  [default: 400]",
)
@seed_option
@config_option
def train_theme_classifier(
    directory: Path, output_path: Path, step_count: int | None, seed: int, config_path: Path | None
) -> None:
    """Train a theme classifier from a few songs per theme.

    DIRECTORY has a subdirectory of songs per theme.
    """
    from station_tools.training.classifier import train_classifier
    from station_tools.training.dataset import read_labelled_songs

    band_hz = station.load_config(config_path).detect.band_hz
    songs = read_labelled_songs(directory)
    check_command_outputs([output_path])
    print_records(train_classifier(songs, band_hz, output_path, step_count=step_count, seed=seed))
    log.info("Saved %s. To use it, give --classifier or set models.classifier.", output_path)


@train_group.command("encoder")
@click.argument("directory", type=PATH, required=False)
@model_output_option
@click.option("--species", is_flag=True, help="Train the encoder of species, not that of themes.")
@from_scratch_option
@click.option(
    "--steps",
    "step_count",
    type=click.IntRange(1, 20_000),
    metavar="N",
    help="Batches.  [default: 5000, or 400 to fine-tune; with --species, 900 or 200]",
)
@seed_option
@config_option
def train_siamese_encoder(
    directory: Path | None,
    output_path: Path,
    species: bool,
    from_scratch: bool,
    step_count: int | None,
    seed: int,
    config_path: Path | None,
) -> None:
    """Train a Siamese encoder, or fine-tune it.

    DIRECTORY has a subdirectory of songs per theme or species, on which the configured encoder is fine-tuned.
    """
    from station.identification.encoder import DEFAULT_ENCODER_PATH
    from station.identification.species_encoder import SpeciesEncoder
    from station.inference.model_card import read_model_card
    from station_tools.training.dataset import read_labelled_songs
    from station_tools.training.encoder import train_encoder
    from station_tools.training.species_encoder import train_species_encoder

    config = station.load_config(config_path)
    pretrained_path = None
    if directory and not from_scratch and species:
        pretrained_path = SpeciesEncoder(config.models.species_encoder).path
    elif directory and not from_scratch:
        pretrained_path = config.models.encoder or DEFAULT_ENCODER_PATH
        read_model_card(pretrained_path, "encoder")  # rejects another kind of model
    songs = read_labelled_songs(directory) if directory else {}
    check_command_outputs([output_path], [pretrained_path])
    if species:
        card = train_species_encoder(
            output_path, songs, config.detect.band_hz, pretrained_path, step_count=step_count, seed=seed
        )
    else:
        card = train_encoder(output_path, songs, pretrained_path, step_count=step_count, seed=seed)
    print_records([card])
    log.info("Saved %s. To use it, set models.%s.", output_path, "species_encoder" if species else "encoder")


@train_group.command("detector")
@click.argument("directory", type=PATH, required=False)
@model_output_option
@from_scratch_option
@click.option(
    "--steps",
    "step_count",
    type=click.IntRange(1, 10**5),
    metavar="N",
    help="Batches.  [default: 14000, or 300 to fine-tune]",
)
@seed_option
@config_option
def train_sound_classifier(
    directory: Path | None,
    output_path: Path,
    from_scratch: bool,
    step_count: int | None,
    seed: int,
    config_path: Path | None,
) -> None:
    """Train the detector's network, or fine-tune it.

    The configured detector is fine-tuned on DIRECTORY. That is a labelled sample from `validate`, or has
    recordings in subdirectories named bird, speech, other or background.
    """
    from station.detection.sound_classifier import SoundClassifier
    from station_tools.reporting.sample_key import KEY_FILENAME
    from station_tools.reporting.scoring import read_bird_labels
    from station_tools.training.detector import train_detector
    from station_tools.training.detector_recordings import read_training_recordings

    pretrained_path = None
    if directory and not from_scratch:
        pretrained_path = SoundClassifier(station.load_config(config_path).models.detector).path
    check_command_outputs([output_path], [pretrained_path])
    recordings = {}
    if directory:
        bird_labels = read_bird_labels(directory) if (directory / KEY_FILENAME).exists() else None
        recordings = read_training_recordings(directory, bird_labels)
    card = train_detector(output_path, recordings, pretrained_path, step_count=step_count, seed=seed)
    print_records([card])
    log.info("Saved %s. To use it, set models.detector.", output_path)


@train_group.command("localizer")
@model_output_option
@click.option(
    "--radius",
    "radius_m",
    type=NumberRange(1, 1000),
    metavar="M",
    help="Radius of the area covered.  [default: 20, or the array's aperture]",
)
@click.option(
    "--folds",
    "fold_count",
    type=click.IntRange(2, 10),
    default=3,
    metavar="N",
    help="Cross-validation folds.",
)
@click.option(
    "--epochs",
    "epoch_count",
    type=click.IntRange(1, 10_000),
    default=60,
    metavar="N",
    help="Epochs per fold.",
)
@seed_option
@config_option
def train_initializer(
    output_path: Path,
    radius_m: float | None,
    fold_count: int,
    epoch_count: int,
    seed: int,
    config_path: Path | None,
) -> None:
    """Train an array's initial estimate of position."""
    from station_tools.training.localizer import train_localizer

    array = station.load_config(config_path, require_array=True).array
    check_command_outputs([output_path])
    card = train_localizer(
        array, output_path, radius_m=radius_m, fold_count=fold_count, epoch_count=epoch_count, seed=seed
    )
    print_records(card["folds"])
    log.info("Saved %s. To use it, set models.localizer.", output_path)
