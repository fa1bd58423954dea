"""gRPC's health and reflection services."""

import shutil
import subprocess
import threading

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, empty_pb2, unknown_fields

from harness import rejected
from harness.team import Member, entries, silent_call

CHECK, WATCH = "/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/Watch"
SERVING, NOT_SERVING, SERVICE_UNKNOWN = b"\x08\x01", b"\x08\x02", b"\x08\x03"


def field(number, text):
    return bytes([number << 3 | 2, len(text)]) + text.encode()


@pytest.fixture
def daemon(serve):
    return serve(clients=entries(alice={"admin": True}))


def test_anyone_may_check_each_service(daemon):
    check = daemon.channel.unary_unary(CHECK)
    for name in "", "inference.GRPCInferenceService", "compute.v1.Compute":
        assert check(field(1, name)) == SERVING
    with rejected("NOT_FOUND"):
        check(field(1, "compute.v1"))
    with rejected("INVALID_ARGUMENT"):
        check(b"\xff")
    with rejected("RESOURCE_EXHAUSTED", "1024 bytes"):
        check(field(1, "x") * 1000)


def test_a_watch_follows_the_devices(daemon):
    watch = daemon.channel.unary_stream(WATCH)(field(1, "compute.v1.Compute"))
    assert next(watch) == SERVING
    for command, state in ("drain", NOT_SERVING), ("resume", SERVING):
        Member(daemon, "alice").computectl(command, "cpu:0")
        assert next(watch) == daemon.channel.unary_unary(CHECK)(b"") == state


def test_a_watch_hears_of_a_stop_and_does_not_delay_it(daemon):
    watch = daemon.channel.unary_stream(WATCH)
    known, unknown = watch(b""), watch(field(1, "absent"))
    assert (next(known), next(unknown)) == (SERVING, SERVICE_UNKNOWN)
    with silent_call(Member(daemon, "alice"), "/compute.v1.Compute/Upload"):
        assert daemon.channel.unary_unary(CHECK)(b"") == SERVING
        daemon.process.terminate()
        assert next(known) == NOT_SERVING
        for stream in known, unknown:
            with rejected("UNAVAILABLE", "stopping"):
                next(stream)
    assert daemon.process.wait(60) == 0
    assert "cancelling" not in daemon.log


def test_watches_and_silent_probes_are_bounded(daemon):
    over = threading.Event()

    def silence():
        over.wait()
        yield from ()

    silent = daemon.channel.stream_unary(CHECK).future(silence())
    channels = [daemon.connect() for _ in range(8)]
    watches = []
    for channel in channels:
        watches += [channel.unary_stream(WATCH)(b"") for _ in range(128)]
        assert {next(watch) for watch in watches[-128:]} == {SERVING}
    with rejected("RESOURCE_EXHAUSTED", "watching"):
        next(daemon.channel.unary_stream(WATCH)(b""))
    assert daemon.channel.unary_unary(CHECK)(b"") == SERVING
    with rejected("DEADLINE_EXCEEDED", "must arrive"):
        silent.result()
    over.set()
    for channel in channels:
        channel.close()


def fields(message, number):
    parsed = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [item.data for item in parsed if item.field_number == number]


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_describes_every_service_to_clients(daemon, version):
    method = daemon.channel.stream_stream(f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo")

    def ask(*requests):
        return list(method(iter(requests), metadata=Member(daemon, "alice").metadata))

    with rejected("UNAUTHENTICATED"):
        next(method(iter([field(7, "")])))
    (listing,) = fields(ask(field(7, ""))[0], 6)
    names = [fields(service, 1)[0].decode() for service in fields(listing, 1)]
    assert len(set(names)) == 5 and f"grpc.reflection.{version}.ServerReflection" in names
    for name, response in zip(names, ask(*(field(4, name) for name in names)), strict=True):
        pool = descriptor_pool.DescriptorPool()
        for file in reversed(fields(fields(response, 4)[0], 1)):
            pool.Add(descriptor_pb2.FileDescriptorProto.FromString(file))
        assert pool.FindServiceByName(name).methods

    known = [field(3, "proto/compute.proto"), field(4, "compute.v1.Compute.Drain")]
    known.append(field(4, "compute.v1.Client.Use.name"))
    unknown = [field(3, "proto"), field(4, "compute.v1"), field(4, "compute.v1.Computer"), field(6, "x")]
    responses = ask(*unknown, *known)
    assert [fields(fields(response, 7)[0], 1) for response in responses[:4]] == [[5]] * 4
    assert len({fields(response, 4)[0] for response in responses[4:]}) == 1


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl_needs_no_proto_files(daemon):
    def grpcurl(*words):
        command = ["grpcurl", "-plaintext", "-H", "authorization: Bearer alice", daemon.address, *words]
        return subprocess.check_output(command, text=True)

    assert "rpc ModelInfer" in grpcurl("describe")
    assert "SERVING" in grpcurl("grpc.health.v1.Health/Check")
    assert '"alice"' in grpcurl("compute.v1.Compute/GetCaller")
