"""The capture process stays small only while its imports do not load numpy."""

import sys

from support.commands import run_process


def test_the_capture_process_does_not_import_numpy():
    script = "import sys, station.audio.capture_process; print('numpy' in sys.modules)"
    assert run_process(sys.executable, "-c", script).stdout == "False\n"
