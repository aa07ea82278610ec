"""What can be said of the Kubernetes manifests and the workflow without a cluster."""

import re
import shutil
from functools import cache

import pytest
import yaml

from headrace.cli.serving import Service
from tests.support.programs import ROOT, output_of, program

OVERLAYS = ["deploy/k8s", "deploy/k8s/overlays/own-cluster", "examples/support-bot/k8s"]


@cache
def rendered(folder):
    return list(yaml.safe_load_all(output_of(program("kubectl"), "kustomize", ROOT / folder)))


def of_kind(folder, *kinds):
    return {item["metadata"]["name"]: item for item in rendered(folder) if item["kind"] in kinds}


@pytest.mark.parametrize("folder", OVERLAYS)
def test_every_object_fits_kubernetes_schemas(folder):
    from kubernetes_validate.utils import latest_version, validate

    for item in rendered(folder):
        validate(item, latest_version(), strict=True)


@pytest.mark.parametrize("folder", OVERLAYS)
def test_the_objects_fit_each_other(folder):
    workloads = of_kind(folder, "Deployment", "StatefulSet")
    assert workloads.keys() - {"redpanda"} == set(Service)
    assert not of_kind(folder, "Secret")
    for item in of_kind(folder, "Service", "PodDisruptionBudget", "NetworkPolicy").values():
        selector = item["spec"].get("selector") or item["spec"]["podSelector"]
        labels = selector.get("matchLabels", selector).items()
        assert any(labels <= w["spec"]["template"]["metadata"]["labels"].items() for w in workloads.values())
    for name, workload in workloads.items():
        pod = workload["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        claims = [claim["metadata"] for claim in workload["spec"].get("volumeClaimTemplates", [])]
        volumes = {volume["name"] for volume in (*pod.get("volumes", []), *claims)}
        assert {mount["name"] for mount in container["volumeMounts"]} == volumes
        assert pod["securityContext"]["runAsNonRoot"]
        assert container["resources"]["limits"]["memory"]
        if name != "redpanda":
            assert container["args"] == ["run", name]
            assert container["readinessProbe"]["httpGet"]["path"] == "/readyz"
            settings = of_kind(folder, "ConfigMap")[container["envFrom"][0]["configMapRef"]["name"]]
            assert settings["data"]["HEADRACE_BROKERS"]
    (token,) = workloads["ingest"]["spec"]["template"]["spec"]["containers"][0]["env"]
    assert not token["valueFrom"]["secretKeyRef"].get("optional")


def test_scaling_on_lag_takes_over_the_agents_replicas(tmp_path):
    shutil.copytree(ROOT / "deploy/k8s", tmp_path / "k8s")
    overlay = tmp_path / "k8s/overlays/own-cluster"
    file = overlay / "kustomization.yaml"
    file.write_text(re.sub(r"(?m)^# (components:|  - .*)$", r"\1", file.read_text()))

    target = of_kind(overlay, "ScaledObject")["agent"]["spec"]["scaleTargetRef"]
    assert "replicas" not in of_kind(overlay, target["kind"])[target["name"]]["spec"]


def test_the_workflow_passes_actionlint():
    output_of(program("actionlint"), *ROOT.glob(".github/workflows/*.yml"), cwd=ROOT)
