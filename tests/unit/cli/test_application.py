"""The conversion of exceptions and usage errors into exit codes and one-line messages."""

import errno
import sqlite3

import click
import pytest

from station.cli import application
from station.cli.main import main
from station.core.errors import InputError, InputErrorGroup


@pytest.fixture(autouse=True)
def preserve_logging(monkeypatch):
    monkeypatch.setattr(application, "_configure_logging", lambda: None)


def run_failing_command(monkeypatch, error):
    @click.command()
    def raise_error():
        raise error

    monkeypatch.setattr(application.Application, "get_command", lambda *_: raise_error)
    main(["fail"])


@pytest.mark.parametrize(
    ("error", "expected_code", "expected_lines"),
    [
        (InputError("a\nb\x1b[2J: cause; remedy"), 2, ["a b [2J: cause; remedy"]),
        (InputErrorGroup([InputError("first"), InputError("second")]), 2, ["first", "second"]),
        (sqlite3.OperationalError("database is locked"), 2, ["database is locked"]),
        (OSError(errno.ENOENT, "No such file", "a.wav"), 2, ["a.wav: No such file; check the path"]),
        (OSError(errno.ENOSPC, "No space left"), 2, ["output: No space left; check the disk"]),
        (
            ModuleNotFoundError(name="keras.layers"),
            2,
            ["keras.layers is not installed; install Chingolo with its [train] extra"],
        ),
        (KeyboardInterrupt(), 130, []),
    ],
)
def test_an_expected_exception_gives_its_exit_code_and_message(
    monkeypatch, capsys, error, expected_code, expected_lines
):
    with pytest.raises(SystemExit, match=f"^{expected_code}$"):
        run_failing_command(monkeypatch, error)
    assert capsys.readouterr().err.splitlines() == [f"station: {line}" for line in expected_lines]


@pytest.mark.parametrize("error_type", [ValueError, EOFError, ModuleNotFoundError])
def test_an_unexpected_exception_propagates(monkeypatch, error_type):
    with pytest.raises(error_type, match="a defect"):
        run_failing_command(monkeypatch, error_type("a defect"))


@pytest.mark.parametrize(
    ("arguments", "command_path", "cause"),
    [
        ("", "station", "Missing command"),
        ("analyse", "station", "Did you mean 'analyze'?"),
        ("library", "station library", "Missing command"),
        ("library sheet --out", "station library sheet", "'--out' requires an argument"),
        ("analyze", "station analyze", "Missing argument 'AUDIO'"),
        ("analyze a --confg b", "station analyze", "Did you mean '--config'?"),
        ("analyze a --time-zone Mars", "station analyze", "'--time-zone': write the time zone like America/"),
        (
            "analyze a --start soon",
            "station analyze",
            "'--start': not a valid timestamp; write it like 2027-",
        ),
        ("clock 2027-01-04T06:00", "station clock", "'TIME': no time zone; write the time with its zone"),
        ("doctor --seconds 0", "station doctor", "'--seconds': give a number from 1 to 3600"),
        ("export a", "station export", "give --out, or --clips"),
        ("census a b", "station census", "unexpected extra argument (b)"),
        ("schema", "station schema", "Choose from: song, theme, status"),
    ],
)
def test_a_usage_error_is_one_line_with_its_cause(capsys, arguments, command_path, cause):
    with pytest.raises(SystemExit, match=r"^2$"):
        main(arguments.split())
    output = capsys.readouterr()
    assert output.out == ""
    (line,) = output.err.splitlines()
    assert line.startswith(f"{command_path}: ")
    assert cause in line
    assert line.endswith(f" {command_path} --help")
