"""`station-tools plan` and `survey`."""

import logging
from pathlib import Path

import click

import station
from station.cli.options import (
    PATH,
    ListOptionCommand,
    NumberRange,
    add_output_option,
    check_command_outputs,
    config_option,
)
from station.cli.output import print_records, print_settings
from station.core.errors import InputError
from station.core.outputs import write_output

log = logging.getLogger(__name__)

MAX_USEFUL_SURVEY_ERROR_M = 0.5


@click.command("plan", cls=ListOptionCommand)
@add_output_option("PLAN.png", "The plot: PNG, SVG or PDF.")
@config_option
@click.option(
    "--radius",
    "radius_m",
    type=NumberRange(1, 500),
    default=20.0,
    metavar="M",
    help="Radius of the study area.",
)
@click.option(
    "--cables",
    "cables_m",
    type=NumberRange(1, 150),
    multiple=True,
    metavar="M...",
    help="Length of all cables, or of each.  [default: what the layout needs]",
)
@click.option(
    "--pole",
    "pole_m",
    type=NumberRange(0, 30),
    default=2.0,
    metavar="M",
    help="How far a microphone can be raised.",
)
def plan_array(
    output_path: Path, config_path: Path | None, radius_m: float, cables_m: tuple[float, ...], pole_m: float
) -> None:
    """Plot the expected error of a layout, and optimize the layout."""
    from station_tools.array_design import planning
    from station_tools.array_design.plot import plot_plan

    array = station.load_config(config_path, require_array=True).array
    image_format = output_path.suffix[1:].lower()
    if image_format not in ("png", "svg", "pdf"):
        raise InputError(f"{output_path}: unsupported image format; use the extension .png, .svg or .pdf")
    check_command_outputs([output_path])

    plan = planning.plan_array(array, radius_m=radius_m, cables_m=cables_m or None, pole_m=pole_m)
    with write_output(output_path) as temporary_path:
        plot_plan(plan, temporary_path, image_format)
    print_records(plan.summarize_layouts())


@click.command("survey", cls=ListOptionCommand)
@click.argument("sheet_paths", type=PATH, nargs=-1, required=True, metavar="SHEET.csv...")
@click.option(
    "--heights",
    "heights_m",
    type=NumberRange(-1e4, 1e4),
    multiple=True,
    required=True,
    metavar="M...",
    help="Height of each microphone, above one datum.",
)
@click.option(
    "--bearing",
    type=(int, int, NumberRange(0, 360)),
    metavar="FROM TO DEGREES",
    help="The compass bearing from one microphone to another.",
)
@click.option(
    "--declination",
    "declination_deg",
    type=NumberRange(-90, 90),
    default=0.0,
    metavar="DEGREES",
    help="Magnetic declination, positive to the east.",
)
@click.option(
    "--clockwise",
    "clockwise_order",
    type=int,
    multiple=True,
    metavar="N...",
    help="The outer microphones, clockwise as seen from above.",
)
@click.option(
    "--tape-error",
    "tape_error_m",
    type=NumberRange(0.001, 5),
    default=0.02,
    metavar="M",
    help="Standard deviation of a distance.",
)
@click.option(
    "--point-error",
    "point_error_m",
    type=NumberRange(0.001, 50),
    default=3.0,
    metavar="M",
    help="Standard deviation of a point's east and north, unless the sheet has error_m.",
)
@click.option("--utm-zone", metavar="ZONE", help="Like 21H or '21 south', unless the sheet has zone.")
@config_option
def survey_array(
    sheet_paths: tuple[Path, ...],
    heights_m: tuple[float, ...],
    bearing: tuple[int, int, float] | None,
    declination_deg: float,
    clockwise_order: tuple[int, ...],
    tape_error_m: float,
    point_error_m: float,
    utm_zone: str | None,
    config_path: Path | None,
) -> None:
    """Compute microphone coordinates from tape or GPS, or both.

    A sheet of distances has the columns from, to and distance_m, and on its own needs --bearing and
    --clockwise. A sheet of points has microphone, and latitude and longitude or easting and northing.
    """
    from station_tools.array_design.survey import ReferenceBearing
    from station_tools.array_design.survey_sheet import solve_survey_sheets

    true_bearing = bearing and ReferenceBearing(
        from_microphone=bearing[0], to_microphone=bearing[1], degrees=bearing[2] + declination_deg
    )
    result = solve_survey_sheets(
        sheet_paths,
        heights_m=list(heights_m),
        bearing=true_bearing,
        clockwise_order=list(clockwise_order),
        tape_error_m=tape_error_m,
        point_error_m=point_error_m,
        utm_zone=utm_zone,
    )
    print_settings(result.format_settings(), result.format_diagnostics())
    if result.georeference and result.errors_m.max() > MAX_USEFUL_SURVEY_ERROR_M:
        log.warning(
            "With a survey error of %.1f m, songs get large errors or no position. Add taped distances.",
            result.errors_m.max(),
        )
    if result.degrees_of_freedom == 1:
        log.info("With one redundant distance, an error cannot be attributed. Measure some distances twice.")
