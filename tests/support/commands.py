"""Run the installed commands as users do."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
BIN_DIRECTORY = Path(sys.executable).parent
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "CHINGOLO_CONFIG"}
COMMAND_TIMEOUT_S = 180


def run_process(*arguments, environment=ENVIRONMENT, **options):
    """Return the completed process, with its output as text. One that hangs is killed, and raises."""
    command_line = list(map(str, arguments))
    return subprocess.run(
        command_line, capture_output=True, text=True, env=environment, timeout=COMMAND_TIMEOUT_S, **options
    )


def run_command(command, *arguments, **options):
    """Run an installed command, and return the completed process."""
    return run_process(BIN_DIRECTORY / command, *arguments, **options)


def run_for_records(command, *arguments):
    """Return the JSON Lines that a successful command prints."""
    process = run_command(command, *arguments)
    assert process.returncode == 0, process.stderr
    return [json.loads(line) for line in process.stdout.splitlines()]


def run_station(*arguments):
    """Return the records that `station` prints."""
    return run_for_records("station", *arguments)


def run_tools(*arguments):
    """Return the records that `station-tools` prints."""
    return run_for_records("station-tools", *arguments)


def run_expecting_error(command, *arguments):
    """Return the one line with which bad input is refused."""
    process = run_command(command, *arguments)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1), process.stderr
    return process.stderr


def wait_until(condition, timeout_s=30):
    """Poll `condition`, and return its first true value."""
    deadline = time.monotonic() + timeout_s
    while True:
        value = condition()
        if value:
            return value
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_s} s"
        time.sleep(0.05)
