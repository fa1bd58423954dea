"""A real daemon in a scratch folder, reached through tritonclient and computectl."""

import json
import os
import pwd
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import grpc
import numpy as np
import onnx
import tritonclient.grpc as triton
import yaml
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from harness.models import Array, Arrays

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("COMPUTED_BUILD", "build")

FileContent = onnx.ModelProto | Path | str | bytes
Parameter = bool | int | float | str

# gRPC waits a second before it dials again, which is longer than the daemon takes to start.
CHANNEL_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 20),
    ("grpc.max_reconnect_backoff_ms", 100),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", -1),
]


def eventually(condition: Callable[[], object], seconds: float = 60) -> None:
    """Waits for a condition to hold. The limit only ends a hang: it is not a measurement."""
    give_up = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > give_up:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.01)


@contextmanager
def rejected(code: str, *phrases: str) -> Iterator[None]:
    """Expects the call inside to fail with a status such as "NOT_FOUND", whose message has every phrase."""
    try:
        yield
    except InferenceServerException as error:
        actual, message = error.status().removeprefix("StatusCode."), error.message()
    except grpc.RpcError as error:
        actual, message = error.code().name, error.details()
    else:
        raise AssertionError(f"expected {code}, but the call succeeded")
    if actual != code or not all(phrase in message for phrase in phrases):
        raise AssertionError(f"expected {code} with {phrases}, got {actual}: {message}")


def infer_request(model: str, inputs: Arrays) -> Any:
    """A ModelInferRequest for `Daemon.stub`, for tests that alter the message or send many at once."""
    request = service_pb2.ModelInferRequest(model_name=model)
    for name, array in inputs.items():
        request.inputs.add(name=name, datatype=np_to_triton_dtype(array.dtype), shape=array.shape)
    request.raw_input_contents.extend(array.tobytes() for array in inputs.values())
    return request


class Daemon:
    """A daemon with its own socket, state and models. `with` starts it, and then removes every trace.

    `models` maps paths under model_dir to their content. `settings` are top-level keys of the configuration.
    Root may give a `user` to run it as. `also_listen` is a second listener.
    While it runs, `client` is a stock tritonclient, and `stub` and `channel` give raw gRPC.
    """

    def __init__(
        self,
        models: Mapping[str, FileContent] | None = None,
        *,
        environment: Mapping[str, str] | None = None,
        user: str | None = None,
        also_listen: Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        # Not pytest's tmp_path: a socket's path must fit in 108 bytes.
        self.folder = Path(tempfile.mkdtemp(prefix="computed-"))
        self.socket = self.folder / "computed.sock"
        self.address = f"unix:{self.socket}"
        self.program = BUILD / "bin/computed"
        self.config_path = self.folder / "computed.yaml"
        self.environment = {**os.environ, **(environment or {})}
        self.uid = pwd.getpwnam(user).pw_uid if user else None
        self.process: subprocess.Popen[bytes] | None = None
        self.settings: dict[str, Any] = {
            "listen": [{"unix": str(self.socket)}, *([dict(also_listen)] if also_listen else [])],
            "state_dir": "state",
            "model_dir": "models",
            "devices": [{"backend": "cpu"}],
        }
        self.configure(**settings)
        (self.folder / "models").mkdir()
        for name, content in (models or {}).items():
            self.write(f"models/{name}", content)

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def configure(self, **settings: Any) -> None:
        """Changes top-level keys in the configuration, for the next start or reload. None removes one."""
        self.settings = {key: value for key, value in (self.settings | settings).items() if value is not None}
        self.config_path.write_text(yaml.safe_dump(self.settings))

    def write(self, name: str, content: FileContent) -> Path:
        """Writes a file under the scratch folder. A `Path` is copied."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            shutil.copyfile(content, path)
        elif isinstance(content, str):
            path.write_text(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
        return path

    @property
    def log(self) -> str:
        path = self.folder / "computed.log"
        return path.read_text(errors="replace") if path.exists() else ""

    @property
    def pid(self) -> int:
        if not self.process:
            raise RuntimeError("the daemon is not running")
        return self.process.pid

    def start(self) -> Self:
        """Starts the process, and returns once it is ready."""
        program = self.program
        if self.uid is not None:  # who may be unable to reach the build folder
            os.chown(self.folder, self.uid, -1)
            program = Path(shutil.copy(program, self.folder / "computed"))
        command: list[str | Path] = [program, "--config", self.config_path]
        with (self.folder / "computed.log").open("ab") as log:
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=self.environment, user=self.uid
            )
        self.channel = self.connect()
        self.stub = service_pb2_grpc.GRPCInferenceServiceStub(self.channel)
        self.client = triton.InferenceServerClient(self.address, channel_args=CHANNEL_OPTIONS)
        eventually(self._is_ready, 300)
        return self

    def connect(self) -> grpc.Channel:
        """A connection of its own."""
        return grpc.insecure_channel(self.address, CHANNEL_OPTIONS)

    def _is_ready(self) -> bool:
        if self.process and self.process.poll() is not None:
            raise RuntimeError(f"the daemon exited with status {self.process.returncode}:\n{self.log}")
        try:
            return self.socket.exists() and self.client.is_server_ready(client_timeout=10)
        except InferenceServerException:
            return False

    def stop(self) -> int | None:
        """Sends SIGTERM, and gives the exit status, or None if it was not running."""
        process, self.process = self.process, None
        if not process:
            return None
        process.terminate()
        try:
            return process.wait(60)
        finally:
            process.kill()
            self.client.close()
            self.channel.close()

    def restart(self) -> Self:
        if self.stop():
            raise RuntimeError(f"the daemon did not stop cleanly:\n{self.log}")
        return self.start()

    def close(self) -> None:
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    def infer(self, model: str, inputs: Arrays, **parameters: Parameter) -> dict[str, Array]:
        """Runs a function through tritonclient. Keywords are request parameters, such as `fuse=False`."""
        tensors = []
        for name, array in inputs.items():
            tensors.append(triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
            tensors[-1].set_data_from_numpy(array)
        result = self.client.infer(model, tensors, parameters=parameters)
        return {output.name: result.as_numpy(output.name) for output in result.get_response().outputs}

    def computectl(self, *arguments: object, expect: int = 0) -> subprocess.CompletedProcess[str]:
        """Runs computectl in the scratch folder, and checks its exit status."""
        result = subprocess.run(
            [BUILD / "bin/computectl", *map(str, arguments)],
            cwd=self.folder,
            env={**self.environment, "COMPUTED_ADDRESS": self.address, "XDG_CONFIG_HOME": str(self.folder)},
            capture_output=True,
            text=True,
        )
        if result.returncode != expect:
            raise AssertionError(f"computectl exited {result.returncode}, not {expect}:\n{result.stderr}")
        return result

    def query(self, *arguments: object) -> Any:
        """What `computectl --json` prints."""
        return json.loads(self.computectl("--json", *arguments).stdout)

    def input_arguments(self, inputs: Arrays) -> list[str]:
        """Saves arrays in the scratch folder, and gives the INPUT arguments that name them."""
        paths = {name: self.folder / f"input-{index}.npy" for index, name in enumerate(inputs)}
        for name, path in paths.items():
            np.save(path, inputs[name])
        return [f"{name}={path}" for name, path in paths.items()]

    def run(self, function: str, inputs: Arrays, *options: object) -> dict[str, Array]:
        """Runs a function or a file through `computectl run`, and reads back its outputs."""
        with tempfile.TemporaryDirectory(dir=self.folder) as outputs:
            self.computectl("run", function, *self.input_arguments(inputs), *options, "-o", outputs)
            return {path.stem: np.load(path) for path in Path(outputs).iterdir()}
