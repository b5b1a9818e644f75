"""The plain install, outside the checkout, as a Pi gets it."""

import json
import re
import shutil
import sys

import pytest

import station
from support.commands import ENVIRONMENT, REPOSITORY_ROOT, run_process
from support.scenes import PERCHES_M, compute_position_error_m

UV_COMMAND = (sys.executable, "-m", "uv")


def build_package(source, checkout):
    """Return what pip installs: a wheel or a git URL."""
    if source == "wheel":
        run_process(*UV_COMMAND, "build", cwd=checkout, check=True)
        (wheel_path,) = checkout.glob("dist/*.whl")
        return wheel_path
    commit = ["-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-m", "Copy"]
    for arguments in (["init"], ["add", "."], commit):
        run_process("git", *arguments, cwd=checkout, check=True)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_package_installs_and_analyses_a_recording(tmp_path, recording, config, library, source):
    checkout = tmp_path / "checkout"
    venv = tmp_path / "venv"
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(REPOSITORY_ROOT, checkout, ignore=ignored)
    run_process(*UV_COMMAND, "venv", "--python", sys.executable, venv, check=True)
    run_process(*UV_COMMAND, "pip", "install", "--python", venv, build_package(source, checkout), check=True)
    shutil.rmtree(checkout)

    arguments = ["analyze", recording, "--config", config, "--library", library]
    process = run_process(venv / "bin/station", *arguments, cwd=tmp_path)
    first_event = json.loads(process.stdout.splitlines()[0])
    assert (first_event["theme"]["name"], process.stderr) == ("theme 0", "")
    assert compute_position_error_m(first_event, PERCHES_M[0]) < 0.2
    assert "[tools] extra" in run_process(venv / "bin/station-tools", "demo", cwd=tmp_path).stderr


def test_the_installer_upgrades_preserves_the_config_and_rolls_back_on_an_invalid_one(tmp_path):
    # A Pi has the system's Python, which is older than the tests'.
    environment = ENVIRONMENT | {"DESTDIR": str(tmp_path), "PATH": f"/usr/bin:{ENVIRONMENT['PATH']}"}
    environment["PIP_COMPILE"] = "false"  # for speed
    config_path = tmp_path / "etc/chingolo/config.yaml"
    current_link = tmp_path / "opt/chingolo/current"

    def run_installer():
        return run_process(REPOSITORY_ROOT / "scripts/install", environment=environment)

    assert run_installer().returncode == 0
    assert "ACP_IGNORE" in (tmp_path / "etc/udev/rules.d/70-chingolo.rules").read_text()
    assert re.fullmatch("station-[0-9a-f]{8}", station.load_config(config_path).station.id)
    first_release = current_link.resolve()
    edited_config = config_path.read_text().replace("/var/lib/chingolo", str(tmp_path / "state"))
    edited_config = re.sub("station-[0-9a-f]{8}", "station-0123abcd", edited_config)  # as on a cloned card
    config_path.write_text(edited_config)
    upgrade = run_installer()
    assert (upgrade.returncode, "another board's" in upgrade.stderr) == (0, True)
    assert (config_path.read_text(), first_release.exists()) == (edited_config, False)
    listing = run_process(tmp_path / "usr/local/bin/station", "library", "list")
    assert str(tmp_path / "state") in listing.stderr
    second_release = current_link.resolve()
    config_path.write_text(edited_config.replace("[0, 8]", "[100, 108]"))  # only the daemon refuses it
    refusal = run_installer()
    assert (refusal.returncode, "heights_m" in refusal.stderr) == (2, True)
    assert {path.resolve() for path in current_link.parent.iterdir()} == {second_release}
