"""The files in cluster/, validated against the installed schemas. Nothing is launched."""

import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.serve.schema import ServeDeploySchema

from stylecap.config import NmtSettings, parse_settings
from stylecap.serving.app import ApplicationArguments

CLUSTER = Path(__file__).parents[2] / "cluster"


def read_yaml(name):
    return yaml.safe_load((CLUSTER / name).read_text())


@pytest.mark.parametrize("name", ["machines.yaml", "aws.yaml"])
def test_launcher_config_is_valid_and_requires_a_token(name):
    config = prepare_config(read_yaml(name))
    validate_config(config)
    for role in ("head", "worker"):
        assert "RAY_AUTH_MODE=token" in config[f"{role}_start_ray_commands"][-1]


@pytest.mark.parametrize(
    ("name", "spec_key"),
    [("cluster", ""), ("job", "rayClusterSpec"), ("service", "rayClusterConfig")],
)
def test_kuberay_pods_are_valid_and_require_a_token(name, spec_key):
    spec = read_yaml(f"kuberay/{name}.yaml")["spec"]
    spec = spec.get(spec_key, spec)
    assert spec["authOptions"] == {"mode": "token"}
    for group in (spec["headGroupSpec"], *spec["workerGroupSpecs"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}} | group["template"]
        kubernetes_validate.validate(pod, "1.37", strict=True)


def test_mlflow_compose_file_is_valid_and_binds_to_loopback():
    check = ["check-jsonschema", "--builtin-schema", "vendor.compose-spec"]
    subprocess.run([*check, CLUSTER / "mlflow/compose.yaml"], check=True)
    services = read_yaml("mlflow/compose.yaml")["services"].values()
    assert [port for service in services for port in service.get("ports", [])] == [
        "127.0.0.1:5000:5000"
    ]


def test_serve_configs_are_valid():
    in_kubernetes = yaml.safe_load(read_yaml("kuberay/service.yaml")["spec"]["serveConfigV2"])
    for config in (read_yaml("serve.yaml"), in_kubernetes):
        (application,) = ServeDeploySchema.model_validate(config).applications
        assert not ApplicationArguments.model_validate(application.args).no_api_key


def test_large_run_settings_are_valid():
    assert parse_settings(NmtSettings, read_yaml("large.yaml"), {"out": "model"}).zero_stage == 2
