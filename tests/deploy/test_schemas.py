"""The manifests against Kubernetes' JSON schemas, and the models that KServe generates from its API.

`make test-manifests` runs this, in an environment of its own.
"""

import re
from pathlib import Path

import kserve.models
import kubernetes_validate
import pytest
import yaml

FOLDER = Path(__file__).resolve().parents[2] / "deploy/kubernetes"
PLAIN_TYPES = {"str": str, "bool": bool, "int": int}


def read(name):
    return list(yaml.safe_load_all((FOLDER / name).read_text()))


def check_as_pod(containers):
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": containers}}
    kubernetes_validate.validate(pod, kubernetes_validate.latest_version(), strict=True)


def check_as_model(value, type_name):
    if type_name == "list[V1Container]":
        check_as_pod(value)
    elif item := re.fullmatch(r"list\[(.*)\]", type_name):
        assert isinstance(value, list)
        for element in value:
            check_as_model(element, item[1])
    elif type_name in PLAIN_TYPES:
        assert type(value) is PLAIN_TYPES[type_name]
    else:
        model = getattr(kserve.models, type_name)
        attributes = {key: attribute for attribute, key in model.attribute_map.items()}
        assert set(value) <= set(attributes)
        for key, field in value.items():
            check_as_model(field, model.openapi_types[attributes[key]])
        model(**{attributes[key]: field for key, field in value.items()})  # it insists on required fields


@pytest.mark.parametrize("manifest", read("computed.yaml"), ids=lambda manifest: manifest["kind"])
def test_kubernetes(manifest):
    kubernetes_validate.validate(manifest, kubernetes_validate.latest_version(), strict=True)


def test_kserve():
    (runtime,) = read("serving-runtime.yaml")
    assert (runtime["apiVersion"], runtime["kind"]) == ("serving.kserve.io/v1alpha1", "ServingRuntime")
    check_as_model(runtime["spec"], "V1alpha1ServingRuntimeSpec")


def test_a_misspelt_field_is_caught():
    with pytest.raises(kubernetes_validate.ValidationError):
        check_as_pod([{"name": "a", "imgae": "b"}])
    with pytest.raises(AssertionError):
        check_as_model({"name": "onnx", "autoselect": True}, "V1alpha1SupportedModelFormat")
