"""Tensors kept on a device, over raw gRPC."""

import subprocess
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import grpc
import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from tritonclient.utils import np_to_triton_dtype, triton_to_np_dtype

from harness.daemon import ROOT, Daemon, Parameter, infer_request
from harness.models import Array

PART_BYTES = 300_000  # which divides no window of the daemon's
HANDLE = "compute_handle:"


@cache
def message_classes() -> Any:
    command = ["protoc-c", "--include_imports", "--descriptor_set_out=/dev/stdout", "proto/compute.proto"]
    files = descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(command, cwd=ROOT))
    return message_factory.GetMessages(files.file)


def call_request(function: str, inputs: Mapping[str, Array | str], **parameters: Parameter) -> Any:
    """A ModelInferRequest. An input that is a string is a handle."""
    request = infer_request(function, {name: x for name, x in inputs.items() if not isinstance(x, str)})
    handles = {HANDLE + name: x for name, x in inputs.items() if isinstance(x, str)}
    fields = {bool: "bool_param", int: "int64_param", float: "double_param", str: "string_param"}
    for name, value in {**handles, **parameters}.items():
        setattr(request.parameters[name], fields[type(value)], value)
    return request


def to_array(header: Any, data: bytes) -> Array:
    return np.frombuffer(data, triton_to_np_dtype(header.datatype)).reshape(header.shape)


def outputs_of(response: Any) -> dict[str, Any]:
    """Each output's array, or its handle if it was kept."""
    return {
        header.name: response.parameters[HANDLE + header.name].string_param
        if HANDLE + header.name in response.parameters and not data
        else to_array(header, data)
        for header, data in zip(response.outputs, response.raw_output_contents, strict=True)
    }


class KeptTensors:
    """One client's view of a running daemon, through the daemon's own channel unless given another."""

    def __init__(self, daemon: Daemon, channel: grpc.Channel | None = None) -> None:
        self.channel = channel or daemon.channel
        self.stub = type(daemon.stub)(self.channel)

    def _method(self, kind: Any, name: str) -> Any:
        response = message_classes()[f"compute.v1.{name}Response"]
        return kind(f"/compute.v1.Compute/{name}", lambda sent: sent.SerializeToString(), response.FromString)

    def ask(self, name: str, /, **fields: object) -> Any:
        """Calls any unary method of compute.v1."""
        request = message_classes()[f"compute.v1.{name}Request"](**fields)
        return self._method(self.channel.unary_unary, name)(request)

    def start_put(self, parts: Iterable[Mapping[str, object]]) -> Any:
        """Gives the call's future."""
        request = message_classes()["compute.v1.PutTensorRequest"]
        return self._method(self.channel.stream_unary, "PutTensor").future(request(**part) for part in parts)

    def upload(self, file_name: str, data: bytes) -> None:
        request = message_classes()["compute.v1.UploadRequest"](file_name=file_name, data=data)
        self._method(self.channel.stream_unary, "Upload")(iter([request]))

    def put(self, array: Array, device: str = "") -> str:
        data = array.tobytes()
        first = {"datatype": np_to_triton_dtype(array.dtype), "shape": array.shape, "device": device}
        rest = [{"data": data[start : start + PART_BYTES]} for start in range(0, len(data), PART_BYTES)]
        return str(self.start_put([first, *rest]).result().tensor.handle)

    def get(self, handle: str) -> Array:
        response = self.ask("GetTensor", handle=handle)
        return to_array(response.tensor, response.data)

    def free(self, handle: str, *more: str) -> None:
        self.ask("FreeTensor", handle=handle, more_handles=more)

    def listing(self) -> dict[str, Any]:
        return {tensor.handle: tensor for tensor in self.ask("ListTensors").tensors}

    def call(
        self, function: str, inputs: Mapping[str, Array | str], **parameters: Parameter
    ) -> dict[str, Any]:
        return outputs_of(self.stub.ModelInfer(call_request(function, inputs, **parameters)))


def open_dump(daemon: Daemon, call: Any, **fields: object) -> Any:
    """The stream of a Dump of that call. Keywords are the other fields of its request."""
    request, response = (message_classes()[f"compute.v1.Dump{kind}"] for kind in ("Request", "Response"))
    method = daemon.channel.unary_stream(
        "/compute.v1.Compute/Dump", request.SerializeToString, response.FromString
    )
    message = request(**fields)
    message.call.ParseFromString(call.SerializeToString())
    return method(message)
