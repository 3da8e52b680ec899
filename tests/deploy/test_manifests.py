from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from service.settings import Settings

FOLDER = Path(__file__).parents[2] / "docker" / "kubernetes"


def manifest(name):
    return yaml.safe_load((FOLDER / name).read_text())


@pytest.mark.parametrize("name", manifest("kustomization.yaml")["resources"])
def test_manifest_follows_the_schema(name):
    assert kubernetes_validate.validate(manifest(name), "1.34", strict=True)


def test_a_pod_has_time_to_drain():
    pod = manifest("deployment.yaml")["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    given = {each["name"].removeprefix("NDOPS_").lower(): each for each in container["env"]}
    settings = Settings(**{name: each.get("value", "secret") for name, each in given.items()})
    assert 0 < settings.drain_delay < pod["terminationGracePeriodSeconds"] - settings.drain_timeout
