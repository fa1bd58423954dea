"""Fixtures that start real daemons. COMPUTED_BUILD names the build folder, when it is not `build`."""

import os
from contextlib import ExitStack

import pytest

from harness import Daemon
from harness.faults import Toolchain
from harness.gpus import BACKENDS, gpu_environment


def daemon_factory():
    with ExitStack() as cleanup:

        def start(models=None, **settings):
            daemon = cleanup.enter_context(Daemon(models, **settings))
            # pytest shows what a fixture printed only for a test that failed.
            cleanup.callback(lambda: print(daemon.log))
            return daemon

        yield start


@pytest.fixture
def serve():
    """`serve({"m.onnx": model}, cache={...})` gives a ready `Daemon`, which lasts until the test ends."""
    yield from daemon_factory()


@pytest.fixture(scope="module")
def serve_for_module():
    """Like `serve`, for a module-scoped fixture whose daemon many tests share."""
    yield from daemon_factory()


@pytest.fixture(scope="module")
def no_client_settings(tmp_path_factory):
    """Hides the user's own client.yaml and variables from a Python client in this process."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in [name for name in os.environ if name.startswith("COMPUTE")]:
            patch.delenv(variable)
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture
def toolchain(tmp_path):
    return Toolchain(tmp_path)


@pytest.fixture(scope="module")
def serve_on_gpu(serve_for_module, tmp_path_factory):
    """`serve_on_gpu("opencl", models)` gives a daemon whose only device is that stand-in for a GPU."""

    def start(stand_in, models=None, folder=None):
        environment = gpu_environment(stand_in, folder or tmp_path_factory.mktemp(stand_in))
        return serve_for_module(models, devices=[{"backend": BACKENDS[stand_in]}], environment=environment)

    return start
