"""The deployment snapshot, and the algorithm parameters that it records."""

import hashlib
import importlib
import json
import pkgutil

import station
from station.config.schema import Config
from station.pipeline.deployment import Deployment
from station.pipeline.parameters import STAGE_PARAMETERS

# A deployment's id covers the version and not the parameters, so one version has one set of them.
PARAMETER_DIGESTS = {"0.1.0": "80a876389f61a015", "0.2.0.dev0": "10c7f8a30807e07c"}


def test_a_change_of_parameters_comes_with_a_new_version():
    snapshot = Deployment.from_config(Config(), {}).snapshot
    digest = hashlib.sha256(json.dumps(snapshot["parameters"], sort_keys=True).encode()).hexdigest()[:16]
    assert PARAMETER_DIGESTS[snapshot["version"]] == digest


def test_the_parameters_of_every_stage_are_recorded():
    packages = ("audio", "dsp", "detection", "localization", "identification", "census", "pipeline")
    module_names = [module.name for module in pkgutil.walk_packages(station.__path__, "station.")]
    instances = {
        name.removesuffix("_PARAMETERS").lower(): value
        for module_name in module_names
        if module_name.split(".")[1] in packages
        for name, value in vars(importlib.import_module(module_name)).items()
        if name.endswith("_PARAMETERS") and value is not STAGE_PARAMETERS
    }
    recorded = Deployment.from_config(Config(), {}).snapshot["parameters"]
    assert instances == STAGE_PARAMETERS
    assert recorded.keys() == instances.keys()
    assert recorded["theme_matcher"]["match_threshold"] == 0.295
