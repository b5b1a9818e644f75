"""The site follows the array's geometry, unless the config names one."""

import msgspec
import pytest

from station.config.schema import Config
from station.pipeline.deployment import Deployment
from station.pipeline.sites import list_deployment_sites, resolve_site
from support.events import ORIGIN
from support.scenes import SQUARE_ARRAY_M


def make_config(shift_m=0.0, station=None, **array):
    microphones = [[7 + shift_m, 7, 0.3], *SQUARE_ARRAY_M[1:]]
    return msgspec.convert({"station": station or {}, "array": {"microphones": microphones} | array}, Config)


def deploy_configs(*configs):
    """Return the site of each config, as writers of one store resolve them in turn."""
    snapshots = {}
    sites = []
    for config in configs:
        resolved = resolve_site(config, snapshots)
        deployment = Deployment.from_config(resolved, {})
        snapshots[deployment.id] = deployment.snapshot
        sites.append(resolved.station.site)
    return sites


@pytest.mark.parametrize(
    ("second", "is_same_site"),
    [
        (make_config(temperature_c=5, origin=ORIGIN), True),
        (make_config(microphones=SQUARE_ARRAY_M[::-1], origin=ORIGIN), True),
        (make_config(0.4), True),
        (make_config(origin=ORIGIN | {"latitude": ORIGIN["latitude"] + 5e-5}), True),
        (make_config(0.6, origin=ORIGIN), False),
        (make_config(origin=ORIGIN | {"latitude": ORIGIN["latitude"] + 2e-4}), False),
        (make_config(microphones=[*SQUARE_ARRAY_M, [0, 0, 2]], origin=ORIGIN), False),
        (make_config(0.4, {"id": "other"}), False),
    ],
    ids=["temperature", "order", "survey", "GPS error", "microphone", "origin", "count", "station"],
)
def test_only_another_array_is_another_site(second, is_same_site):
    first_site, second_site = deploy_configs(make_config(origin=ORIGIN), second)
    assert (first_site == second_site) == is_same_site


def test_an_array_that_returns_has_its_former_site():
    sites = deploy_configs(make_config(), make_config(5), make_config(0.2))
    assert sites[0] == sites[2] != sites[1]


def test_an_origin_that_was_added_tells_a_later_move():
    moved = make_config(origin=ORIGIN | {"latitude": -35})
    sites = deploy_configs(make_config(), make_config(origin=ORIGIN), moved)
    assert sites[0] == sites[1] != sites[2]


def test_a_named_site_is_kept_and_never_inherited():
    named, derived, absent = deploy_configs(make_config(0, {"site": "meadow"}), make_config(), Config())
    assert (named, derived[:6], absent) == ("meadow", "array-", None)


def test_deployments_without_a_site_get_the_one_that_a_writer_continues():
    deployments = [Deployment.from_config(make_config(shift_m), {}) for shift_m in (0, 0.3, 5)]
    snapshots = {deployment.id: deployment.snapshot for deployment in deployments}
    first, second, third = list_deployment_sites(snapshots).values()
    assert first == second == resolve_site(make_config(0.1), snapshots).station.site != third
