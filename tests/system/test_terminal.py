"""Tables, meters and progress bars on a pseudo-terminal."""

import json
import os
import re
import subprocess
import termios
from contextlib import suppress

import pytest

from support.commands import BIN_DIRECTORY, ENVIRONMENT, run_command, run_process
from support.events import make_bout, make_event, write_events
from support.scenes import generate_song, record_three_birds, write_audio, write_config

ESCAPE_SEQUENCE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
TERMINAL_VARIABLES = {"COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE"}
SPECIES = "Zonotrichia capensis"


def run_on_terminal(*arguments, width=80, stdout=None, environment=ENVIRONMENT, expected_code=0):
    """Return everything that `station` writes to the terminal. `stdout` redirects its results to a file."""
    environment = {key: value for key, value in environment.items() if key not in TERMINAL_VARIABLES}
    controller, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (40, width))
    chunks = []
    with subprocess.Popen(
        [BIN_DIRECTORY / "station", *arguments],
        stdin=terminal,
        stdout=stdout or terminal,
        stderr=terminal,
        env=environment | {"TERM": "xterm", "PYTHONUTF8": "1"},
    ) as process:
        os.close(terminal)
        with (
            os.fdopen(controller, "rb", buffering=0) as stream,
            suppress(OSError),
        ):  # EIO after the process exits
            for chunk in iter(lambda: stream.read(65_536), b""):
                chunks.append(chunk)
    output = b"".join(chunks).decode()
    assert process.returncode == expected_code, output
    return output


def render_screen(output):
    """Return the visible lines. Of the escape sequences, only erase-line and cursor-up have an effect."""
    lines = [""]
    row = 0
    for token in re.split(f"({ESCAPE_SEQUENCE.pattern}|\r|\n)", output):
        if token == "\n":
            row += 1
            lines += [""] * (row + 1 - len(lines))
        elif token == "\x1b[1A":
            row -= 1
        elif token == "\x1b[2K":
            lines[row] = ""
        elif not token.startswith(("\x1b", "\r")):
            lines[row] += token
    return [line.rstrip() for line in "\n".join(lines).rstrip().splitlines()]


@pytest.fixture
def print_songs(tmp_path, config):
    """Return a function that prints events as a song table. Those of another station are not modified."""

    def print_table(events, width=80):
        path = write_events(tmp_path / "a.jsonl", events)
        *table, warning = render_screen(run_on_terminal("reprocess", path, "--config", config, width=width))
        assert "another station.id" in warning
        return table

    return print_table


@pytest.mark.parametrize(
    ("width", "expected_lines"),
    [
        (
            80,
            [
                "start s    x m   y m  z m error  bird     theme             species",
                "   2.00    4.0   2.0  1.0 ±0.40  bird-1   theme-12 (0.90)   Zonotrichia capensis",
                "1000.00  -11.0 -12.5  1.0 ±0.40  bird-12  ? (near 4a)       -",
                "1010.00             not located  -        -                 -",
            ],
        ),
        (
            120,
            [
                f"start s  dur s   dB    x m   y m  z m error  bird     {'theme':30}  species",
                f"   2.00   2.00   15    4.0   2.0  1.0 ±0.40  bird-1   {'theme-12 (0.90)':30}  "
                f"{SPECIES} (0.90)",
                f"1000.00   2.00  -12  -11.0 -12.5  1.0 ±0.40  bird-12  {'? (near 4a)':30}  -",
                f"1010.00   2.00   15             not located  -        {'-':30}  -",
            ],
        ),
    ],
)
def test_streamed_rows_are_aligned_and_take_one_line_each(print_songs, width, expected_lines):
    unknown_theme = {"name": None, "nearest": "4a", "score": 0.1}
    events = [
        make_event(2, (4, 2), "theme-12", SPECIES, individual="bird-1"),
        make_event(1000, (-11, -12.5), individual="bird-12", snr_db=-12) | {"theme": unknown_theme},
        make_event(1010, None),
    ]
    assert print_songs(events, width) == expected_lines


def test_the_header_is_repeated_when_a_column_appears_or_a_number_needs_more_width(print_songs):
    events = [make_event(2, (4, 2)), make_event(9, (4, 2), "a"), make_event(500_000, (4, 2), "a")]
    assert print_songs(events) == [
        "start s  dur s   dB    x m   y m  z m error",
        "   2.00   2.00   15    4.0   2.0  1.0 ±0.40",
        "start s  dur s   dB    x m   y m  z m error  theme",
        "   9.00   2.00   15    4.0   2.0  1.0 ±0.40  a (0.90)",
        "  start s  dur s   dB    x m   y m  z m error  theme",
        "500000.00   2.00   15    4.0   2.0  1.0 ±0.40  a (0.90)",
    ]


def test_markup_and_escape_sequences_in_names_are_printed_as_text(print_songs):
    themes = ["[red]x", "[/]", ":bird:", "a\x1b[2Kb"]
    header, *rows = print_songs(make_bout(0, (4, 2), *themes, count=4))
    cells = [row[header.index("theme") :] for row in rows]
    assert cells == ["[red]x (0.90)", "[/] (0.90)", ":bird: (0.90)", "a [2Kb (0.90)"]


def test_the_census_table_fits_its_content(tmp_path):
    events = make_bout(0, (4, 2), "[red]x", "b", species=SPECIES) + make_bout(3, (-11, 12), None, count=10)
    lines = render_screen(run_on_terminal("census", write_events(tmp_path / "a.jsonl", events)))
    assert lines[:3] == [
        "bird    songs    x m   y m  area m²  species               themes",
        "bird-1      8    4.0   2.0      0.0  Zonotrichia capensis  [red]x, b",
        "bird-2     10  -11.0  12.0      0.0  -                     -",
    ]


def test_identify_prints_a_row_per_file(tmp_path, library, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "a.wav", generate_song(1, 2))
    header, row = render_screen(run_on_terminal("identify", "a.wav", "--library", library))
    assert header == "file   theme"
    assert re.fullmatch(r"a\.wav  theme 1 \([01]\.\d\d\)", row)


def test_the_doctor_draws_a_meter_per_microphone_above_its_table(harness):
    harness.start_recorder()  # silent, so every channel is dead
    arguments = ["doctor", "--seconds", "1", "--config", harness.write_config(mqtt=None)]
    output = run_on_terminal(*arguments, environment=harness.environment, expected_code=1)
    lines = render_screen(output)
    for number, meter in enumerate(lines[:4], 1):
        assert re.fullmatch(rf" {number} ━{{40}} +-\d+ dB, peak +-\d+ dB", meter)
    assert lines[4] == "check         result  details"
    assert lines[5].startswith("recorder      ok      ")
    assert lines[6].startswith("microphone 1  FAILED  dead: ")
    assert max(map(len, lines)) <= 80
    assert "\x1b[1;31mFAILED" in output  # bold red
    assert output.rindex("\x1b[?25h") > output.rindex("\x1b[?25l")  # the cursor is visible again


def test_a_progress_bar_on_stderr_leaves_redirected_stdout_as_json_lines(tmp_path, recording, config):
    with (tmp_path / "songs.jsonl").open("w") as file:
        output = run_on_terminal("analyze", recording, "--config", config, stdout=file)
    assert re.search(r"Analysing ━+ 100%", ESCAPE_SEQUENCE.sub("", output))
    assert render_screen(output) == []
    events = map(json.loads, (tmp_path / "songs.jsonl").read_text().splitlines())
    assert [round(event["start_s"]) for event in events] == [2, 6, 10]


def test_piped_output_has_no_escape_sequences_even_if_colour_is_forced(tmp_path, config):
    path = write_events(tmp_path / "a.jsonl", [make_event(0, (4, 2), "a\x1b[2Kb")])
    command_line = [BIN_DIRECTORY / "station", "reprocess", path, "--config", config]
    environment = ENVIRONMENT | {"TERM": "xterm", "FORCE_COLOR": "1"}
    process = run_process(*command_line, environment=environment, check=True)
    assert "\x1b" not in process.stdout + process.stderr
    assert json.loads(process.stdout)["theme"]["name"] == "a\x1b[2Kb"


def test_no_summary_in_the_help_of_the_tools_is_truncated():
    _usage, *lines = run_command("station-tools", "--help").stdout.splitlines()
    assert len(lines) > 10
    assert not [line for line in lines if line.endswith("...")]


def test_no_summary_in_the_help_is_truncated_at_80_columns():
    lines = render_screen(run_on_terminal("--help"))
    assert max(map(len, lines)) <= 80
    summaries = lines[lines.index("Commands:") + 1 :]
    assert summaries[0].split()[0] == "run"
    assert not [summary for summary in summaries if summary.endswith("...")]


def test_without_an_array_the_tables_name_the_recording_and_have_no_position(tmp_path):
    path = write_audio(tmp_path / "AM1_20230510_073000.WAV", record_three_birds()[:1])
    _, header, *rows = render_screen(run_on_terminal("analyze", path))
    assert header.split() == ["recording", "start", "s", "dur", "s", "dB", "kHz", "conf"]
    assert [row.split()[0] for row in rows] == [path.name] * 3

    config = write_config(tmp_path, {}, detect={"sensitivity": 1e-12})
    _, header, *rows = render_screen(run_on_terminal("analyze", path, "--rejected", "--config", config))
    assert header.split()[-2:] == ["class", "conf"]
    assert [row.split()[-2] for row in rows].count("bird") >= 3
