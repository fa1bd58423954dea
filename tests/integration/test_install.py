"""`make install`, `make deb` and `make dist`: each must serve a model away from the checkout."""

import os
import shutil
import subprocess
import tarfile

import numpy as np
import pytest
import yaml

from harness import BUILD, ROOT, Daemon, row_sum_model
from harness import daemon as daemon_module
from harness.rest import ANY_PORT, fetch


def output_of(*command, **options):
    return subprocess.check_output([str(word) for word in command], text=True, **options)


def make(*arguments):
    return output_of("make", "--silent", f"BUILD={os.path.relpath(BUILD, ROOT)}", *arguments, cwd=ROOT)


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def assert_serves(prefix, monkeypatch, **environment):
    """Gives what `ldd` says of its programs."""
    monkeypatch.setattr(daemon_module, "BUILD", prefix)
    with Daemon({"rows.onnx": row_sum_model()}, environment=environment) as daemon:
        a = np.arange(6, dtype=np.float32).reshape(2, 3)
        assert daemon.run("rows", {"a": a})["b"].tolist() == [3, 12]
        daemon.computectl("doctor")
        libraries = output_of("ldd", *(prefix / "bin").iterdir(), env=daemon.environment)
        assert str(BUILD) not in libraries
        return libraries


def assert_links(prefix, folder):
    """Builds the C example with pkg-config's flags, and runs it."""
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", "libcompute", env=environment).split()
    source, program = prefix / "share/doc/computed/docs/examples/row_sum.c", folder / "row_sum"
    output_of("cc", source, *flags, f"-Wl,-rpath,{prefix}/lib", "-o", program)
    assert f"libcompute.so.1 => {prefix}/lib/" in output_of("ldd", program)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged, and then moved into place, as a packager would."""
    folder = tmp_path_factory.mktemp("install")
    make("install", f"DESTDIR={folder}/stage", f"PREFIX={folder}/prefix")
    assert not (folder / "prefix").exists()
    return (folder / "stage" / folder.relative_to("/") / "prefix").rename(folder / "prefix")


def test_an_installation_serves_and_links(prefix, monkeypatch, tmp_path):
    assert_serves(prefix, monkeypatch)
    assert_links(prefix, tmp_path)


def test_uninstall_removes_ours_and_nothing_else(prefix, tmp_path):
    shutil.copytree(prefix, tmp_path / "usr", symlinks=True)
    (tmp_path / "usr/share/computed/mine").touch()
    make("uninstall", f"DESTDIR={tmp_path}", "PREFIX=/usr")
    assert files_under(tmp_path) == {"usr/share/computed/mine"}


@pytest.mark.parametrize("target", ["install", "uninstall"])
@pytest.mark.parametrize("setting", ["PREFIX=/my prefix", "BINDIR=/a:/my"])
def test_a_folder_that_make_would_split_is_refused(tmp_path, capfd, target, setting):
    (tmp_path / "my").write_text("mine")
    with pytest.raises(subprocess.CalledProcessError):
        make(target, f"DESTDIR={tmp_path}", setting)
    assert f"{setting.split('=')[0]} may hold no space or colon" in capfd.readouterr().err
    assert files_under(tmp_path) == {"my"} and (tmp_path / "my").read_text() == "mine"


def test_the_programs_give_one_version(prefix):
    version = output_of("pkg-config", "--modversion", prefix / "lib/pkgconfig/libcompute.pc")
    for name in "computed", "computectl":
        assert output_of(prefix / "bin" / name, "--version") == f"{name} {version}"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd's tools")
def test_systemd_finds_no_fault_in_the_units(prefix):
    units = (prefix / "lib/systemd/system").iterdir()
    environment = os.environ | {"MANPATH": str(prefix / "share/man")}
    verify = ["systemd-analyze", "verify", *([] if shutil.which("man") else ["--man=no"])]
    assert "computed" not in output_of(*verify, *units, env=environment, stderr=subprocess.STDOUT)


def manifest_of(kind):
    documents = yaml.safe_load_all((ROOT / "deploy/kubernetes/computed.yaml").read_text())
    return next(document for document in documents if document["kind"] == kind)


def test_the_shipped_configurations_are_valid(tmp_path):
    (tmp_path / "pod.yaml").write_text(manifest_of("ConfigMap")["data"]["computed.yaml"])
    for path in ROOT / "deploy/computed.yaml", ROOT / "deploy/container/computed.yaml", tmp_path / "pod.yaml":
        assert "is valid" in output_of(BUILD / "bin/computed", "--check-config", "--config", path)


def test_the_pods_probes_are_answered(serve):
    settings = yaml.safe_load(manifest_of("ConfigMap")["data"]["computed.yaml"])
    (container,) = manifest_of("Deployment")["spec"]["template"]["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert settings["http"].endswith(f":{ports['http']}")
    assert settings["listen"][1]["tcp"].endswith(f":{container['readinessProbe']['grpc']['port']}")

    daemon = serve(http=ANY_PORT, clients=settings["clients"])
    serving = b"\x08\x01"
    assert daemon.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == serving
    assert fetch(daemon, container["livenessProbe"]["httpGet"]["path"])[0] == 200


@pytest.mark.long
def test_the_tarball_runs_wherever_it_is_unpacked(tmp_path, monkeypatch):
    make("dist")
    (archive,) = BUILD.glob("computed-*.tar.gz")
    assert archive.stat().st_size < 25 << 20
    with tarfile.open(archive) as contents:
        (top,) = {name.split("/")[0] for name in contents.getnames()}
    output_of("tar", "-xf", archive, "-C", tmp_path)
    prefix = (tmp_path / top).rename(tmp_path / "moved")
    assert f"{prefix}/bin/../lib/computed/libgrpc.so" in assert_serves(prefix, monkeypatch)
    assert_links(prefix, tmp_path)

    licences = prefix / "share/doc/computed/licences"
    packages = dict(
        line.split()[:2] for line in (licences / "README").read_text().splitlines() if ".so" in line
    )
    assert set(packages) == files_under(prefix / "lib/computed")
    assert all((licences / f"{package}.copyright").stat().st_size for package in packages.values())


@pytest.mark.long
def test_the_debian_package_holds_a_working_daemon(tmp_path, monkeypatch):
    make("deb")
    (package,) = BUILD.glob("computed_*.deb")
    output_of("dpkg-deb", "--raw-extract", package, tmp_path)
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert "libgrpc" in depends and "gcc" in depends
    assert (tmp_path / "DEBIAN/conffiles").read_text().split() == [
        f"/etc/{name}" for name in files_under(tmp_path / "etc")
    ]
    (library,) = tmp_path.glob("usr/lib/*/libcompute.so.1")
    assert_serves(tmp_path / "usr", monkeypatch, LD_LIBRARY_PATH=str(library.parent))


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_a_clone_installs_and_may_then_be_deleted(tmp_path, monkeypatch):
    output_of("git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), tmp_path / "clone")
    arguments = [f"-j{os.cpu_count()}", "BUILD=build", "CFLAGS=-O0", f"DESTDIR={tmp_path}", "PREFIX=/usr"]
    output_of("make", "install", *arguments, cwd=tmp_path / "clone")
    shutil.rmtree(tmp_path / "clone")
    assert_serves(tmp_path / "usr", monkeypatch)
