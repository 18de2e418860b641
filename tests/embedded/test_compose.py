"""docker-compose.yml, as Compose itself reads it. No container is started."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def services():
    if not (compose := shutil.which("docker-compose")):
        pytest.skip("docker-compose is not on PATH; .ci/run installs it")
    command = [compose, "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_ports_are_published_on_loopback_only(services):
    published = {
        name: [port["host_ip"] for port in service["ports"]]
        for name, service in services.items()
        if "ports" in service
    }
    assert published == {
        name: ["127.0.0.1"] for name in ("database", "redis", "server", "temporal", "temporal-ui")
    }


def test_each_service_has_a_health_check_or_is_a_job_that_another_awaits(services):
    jobs = {
        name
        for service in services.values()
        for name, need in service.get("depends_on", {}).items()
        if need["condition"] == "service_completed_successfully"
    }
    assert {name for name, service in services.items() if "healthcheck" not in service} == jobs


def test_data_is_synced_to_named_volumes(services):
    for name in ("postgres", "redis"):
        assert [volume["type"] for volume in services[name]["volumes"]] == ["volume"]
    command = " ".join(services["redis"]["command"])
    for setting in ("appendonly yes", "appendfsync always", "maxmemory-policy noeviction"):
        assert setting in command
