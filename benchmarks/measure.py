"""Shared by the benchmarks: measure a command's time and memory, and print a result."""

import json
import math
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BIN_DIRECTORY = Path(sys.executable).parent
# On Linux a child inherits its parent's peak RSS, so a small wrapper process spawns and measures the command.
WRAPPER_SOURCE = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024e-6)
sys.exit(status > 0)"""


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """A command's standard output and resource usage."""

    output_lines: list[str]
    wall_s: float
    cpu_s: float
    peak_mb: float

    @property
    def records(self) -> list[Any]:
        """The output, decoded as JSON Lines."""
        return [json.loads(line) for line in self.output_lines]

    @property
    def metrics(self) -> dict[str, float]:
        """The resource usage, as keywords for `print_result`."""
        return {"wall_s": self.wall_s, "cpu_s": self.cpu_s, "peak_mb": self.peak_mb}


def measure_command(command: str, *arguments: object) -> Measurement:
    """Run an installed command. If it fails, exit with its standard error."""
    command_line = [
        sys.executable,
        "-S",
        "-c",
        WRAPPER_SOURCE,
        str(BIN_DIRECTORY / command),
        *map(str, arguments),
    ]
    start_time = time.monotonic()
    process = subprocess.run(command_line, capture_output=True, text=True)
    wall_s = time.monotonic() - start_time
    if process.returncode:
        sys.exit(process.stderr)
    *output_lines, usage_line = process.stdout.splitlines()
    cpu_s, peak_mb = map(float, usage_line.split())
    return Measurement(output_lines=output_lines, wall_s=wall_s, cpu_s=cpu_s, peak_mb=peak_mb)


def print_result(method: str, **metrics: Any) -> None:
    """Print one result as a JSON line. Floats have three decimals, and are null unless finite."""

    def format_value(value: Any) -> Any:
        if isinstance(value, str | int):
            return value
        return round(float(value), 3) if math.isfinite(value) else None

    print(
        json.dumps({"method": method} | {name: format_value(value) for name, value in metrics.items()}),
        flush=True,
    )
