"""Message classes, made from protocol.binpb, which `make python-protocol` compiles from proto/.

They live in a pool of their own, because tritonclient and onnx register the same names in the default one.
Generated code would also tie the package to a few versions of protobuf.
"""

from functools import cache
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message = Any


def _load_pool() -> Any:
    pool = descriptor_pool.DescriptorPool()
    described = resources.files("compute_client").joinpath("protocol.binpb").read_bytes()
    for file in descriptor_pb2.FileDescriptorSet.FromString(described).file:
        for field in (field for kind in file.message_type for field in kind.field):
            if field.type_name == ".onnx.Span":  # the daemon's stand-in for bytes that it will not copy
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")
        pool.AddSerializedFile(file.SerializeToString())
    return pool


_POOL = _load_pool()
_SERVICES = ("inference.GRPCInferenceService", "compute.v1.Compute")
METHODS = {method.name: method for name in _SERVICES for method in _POOL.FindServiceByName(name).methods}


@cache
def message_class(name: str) -> Any:
    descriptor = _POOL.FindMessageTypeByName(name)
    if hasattr(message_factory, "GetMessageClass"):  # from protobuf 4.22
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(_POOL).GetPrototype(descriptor)


def request_for(method: str, /, **fields: object) -> Message:
    return message_class(METHODS[method].input_type.full_name)(**fields)


def parameter_values(entries: Any) -> dict[str, Any]:
    """A list of InferParameterEntry as a dict. One with no value gives None."""
    kinds = ((entry, entry.value.WhichOneof("parameter_choice")) for entry in entries)
    return {entry.key: getattr(entry.value, kind) if kind else None for entry, kind in kinds}
