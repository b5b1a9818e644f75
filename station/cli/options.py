"""The parameter types and options that several commands share."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import click

from station.core.outputs import check_outputs
from station.core.timestamps import parse_time_zone, parse_timestamp

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)  # the commands give better errors than click's checks


class NumberRange(click.FloatRange):
    """A closed range that also rejects NaN."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        """Return the number, or fail with the limits."""
        assert self.min is not None and self.max is not None
        if not (_is_number(value) and self.min <= float(value) <= self.max):
            self.fail(f"give a number from {self.min:g} to {self.max:g}", param, ctx)
        return float(value)


class ListOptionCommand(click.Command):
    """A command whose `multiple` options take several numbers after one flag, as in `--heights 1 2 3`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Repeat the flag before each further number."""
        list_flags = {flag for parameter in self.params if parameter.multiple for flag in parameter.opts}
        expanded: list[str] = []
        for argument in args:
            if len(expanded) >= 2 and expanded[-2] in list_flags and _is_number(argument):
                expanded.append(expanded[-2])
            expanded.append(argument)
        return super().parse_args(ctx, expanded)


TIMESTAMP = click.types.FuncParamType(parse_timestamp)
TIME_ZONE = click.types.FuncParamType(parse_time_zone)

config_option = click.option(
    "--config", "config_path", type=PATH, metavar="FILE", help="YAML settings.  [default: $CHINGOLO_CONFIG]"
)
library_option = click.option(
    "--library",
    "library_directory",
    type=PATH,
    metavar="DIRECTORY",
    help="Library used to identify the songs.",
)
store_option = click.option(
    "--store",
    "store_directory",
    type=PATH,
    metavar="DIRECTORY",
    help="Store the songs, clips and listening effort, as the daemon does.",
)
recorder_time_zone_option = click.option(
    "--time-zone",
    type=TIME_ZONE,
    metavar="ZONE",
    help="Time zone of the recorder's clock, like -03:00.  [default: audio.time_zone]",
)


def add_output_option(metavar: str, description: str) -> Callable[[F], F]:
    """Return the decorator of the required option `--out`."""
    return click.option("--out", "output_path", type=PATH, required=True, metavar=metavar, help=description)


def add_identification_options(command: F) -> F:
    """Add --library, --classifier and --learn."""
    learn = click.option("--learn", is_flag=True, help="Create a theme from each song that matches none.")
    classifier = click.option(
        "--classifier", type=PATH, metavar="MODEL", help="Model from station-tools train themes."
    )
    return library_option(classifier(learn(command)))


def add_dataset_options(command: F) -> F:
    """Add the argument EVENTS, --library and --only."""
    events = click.argument("events_path", type=PATH, metavar="EVENTS")
    library = click.option(
        "--library",
        "library_directory",
        type=PATH,
        metavar="DIRECTORY",
        help="Theme library used to identify the songs. The default is the store's.",
    )
    only = click.option("--only", metavar="NAME", help="Select one station, site or deployment.")
    return events(library(only(command)))


def check_command_outputs(paths: Iterable[Path], input_paths: Iterable[Path | None] = ()) -> None:
    """Like `check_outputs`, with the running command's config file among the inputs."""
    from station.config.loader import resolve_config_path

    config_path = resolve_config_path(click.get_current_context().params["config_path"])
    check_outputs(paths, [*input_paths, config_path])


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True
