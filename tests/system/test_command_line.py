"""The conventions of both programs: option syntax, exit codes, shell completion and lazy imports."""

import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version

import pytest

from support.commands import (
    BIN_DIRECTORY,
    ENVIRONMENT,
    run_command,
    run_expecting_error,
    run_process,
    run_station,
)
from support.events import make_bout, make_event, write_events
from support.scenes import write_config

PROGRAMS = ["station", "station-tools"]
# Runs --help of every command in one process, and then prints their paths and the imported modules.
HELP_SCRIPT = """
import json, sys, click
from {package}.cli.main import COMMAND_PATHS, main
from station.cli.application import Application

def list_paths(command, path):
    yield path
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from list_paths(command.get_command(context, name), [*path, name])

paths = list(list_paths(Application("", "", COMMAND_PATHS), []))
for path in paths:
    try:
        main([*path, "--help"])
    except SystemExit as exit:
        assert exit.code == 0, path
print(json.dumps([paths, list(sys.modules)]))
"""


def run_with_environment(program, environment, *arguments, **options):
    command_line = [BIN_DIRECTORY / program, *arguments]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command_line, env=ENVIRONMENT | environment, text=True, timeout=60, **options)


def request_completion(program, instruction, words="", word_index=""):
    variable = f"_{program.upper().replace('-', '_')}_COMPLETE"
    environment = {variable: instruction, "COMP_WORDS": words, "COMP_CWORD": word_index}
    process = run_with_environment(program, environment)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


@pytest.mark.parametrize("program", PROGRAMS)
def test_version_and_short_help(program):
    version_process = run_command(program, "--version")
    assert (version_process.returncode, version_process.stdout) == (0, f"chingolo {version('chingolo')}\n")
    help_process = run_command(program, "-h")
    assert help_process.returncode == 0
    assert help_process.stdout.startswith(f"Usage: {program} ")


@pytest.mark.parametrize(
    ("package", "nested_path"), [("station", ["library", "merge"]), ("station_tools", ["train", "themes"])]
)
def test_the_help_of_every_command_imports_neither_numpy_nor_rich(package, nested_path):
    script = HELP_SCRIPT.format(package=package)
    output = run_process(sys.executable, "-c", script, check=True).stdout
    paths, modules = json.loads(output.splitlines()[-1])
    assert nested_path in paths
    assert output.count("Usage: ") == len(paths)
    assert not {"numpy", "rich"} & set(modules)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_usage_error_exits_with_2_and_one_line(program):
    assert run_expecting_error(program) == f"{program}: Missing command; see {program} --help\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "a.jsonl --config config.yaml --temperatures air.csv --time-zone -03:00",
        "--time-zone=-03:00 --config=config.yaml --temperatures=air.csv -- a.jsonl",
    ],
)
def test_options_take_negative_values_before_or_after_the_arguments(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    write_config(tmp_path, station={"id": "rig", "site": "meadow"})
    write_events(tmp_path / "a.jsonl", [make_event(0, None)])  # at 09:00 UTC
    (tmp_path / "air.csv").write_text("time,temperature_c\n2027-01-04 06:00,4\n2027-01-04 09:00,15\n")
    (event,) = run_station("reprocess", *arguments.split())
    assert event["temperature"]["celsius"] == 4


@pytest.mark.parametrize("arguments", ["--help", "census --help", "schema run", "census a.jsonl"])
def test_a_closed_pipe_is_a_silent_success(tmp_path, arguments):
    write_events(tmp_path / "a.jsonl", make_bout(0, (4, 2), "a"))
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as pipe:
        environment = {"PYTHONUNBUFFERED": ""}
        process = run_with_environment("station", environment, *arguments.split(), stdout=pipe, cwd=tmp_path)
    assert (process.returncode, process.stderr) == (0, "")


def test_sigint_exits_silently_with_130(tmp_path):
    config_path = tmp_path / "config.yaml"
    os.mkfifo(config_path)
    command_line = [BIN_DIRECTORY / "station", "salvage", "--config", config_path]
    # A background shell job ignores SIGINT, and a child would inherit that.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen(command_line, stderr=subprocess.PIPE, text=True, env=ENVIRONMENT)
    signal.signal(signal.SIGINT, previous_handler)
    with config_path.open("w"):  # blocks until the command opens its config
        process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (130, "")


def test_a_failed_doctor_exits_with_1(harness):
    config_path = harness.write_config(audio={"device": "absent"}, mqtt=None)
    process = run_with_environment("station", harness.environment, "doctor", "--config", config_path)
    findings = {finding["check"]: finding for finding in map(json.loads, process.stdout.splitlines())}
    assert process.returncode == 1
    assert (findings["recorder"]["ok"], findings["models"]["ok"]) == (False, True)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_gets_a_completion_script(shell):
    assert f"_STATION_COMPLETE={shell}_complete" in request_completion("station", f"{shell}_source")


@pytest.mark.parametrize(
    ("shell", "words", "current_word", "expected_lines"),
    [
        ("bash", "station library re", "2", ["plain,remove", "plain,rename"]),
        ("bash", "station analyze a --start soon --ti", "5", ["plain,--time-zone"]),
        ("bash", "station census so", "2", ["file,so"]),
        ("bash", "station-tools train th", "2", ["plain,themes"]),
        ("zsh", "station schema so", "2", ["plain", "song", "_"]),
        ("fish", "station schema so", "so", ["plain,song"]),
    ],
)
def test_commands_options_and_values_are_completed(shell, words, current_word, expected_lines):
    output = request_completion(words.split()[0], f"{shell}_complete", words, current_word)
    assert output.splitlines() == expected_lines
