"""Real certificates, made with the openssl command."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness.daemon import Daemon


def openssl(*arguments: object) -> None:
    subprocess.run(["openssl", *map(str, arguments)], check=True, capture_output=True)


@dataclass(frozen=True)
class Certificate:
    path: Path
    key: Path


def issue(
    folder: Path,
    name: str,
    issuer: Certificate | None = None,
    *extensions: str,
    subject: str = "",
    days: int = 1,
) -> Certificate:
    """With no issuer, it signs itself. With negative `days`, it has expired."""
    made = Certificate(folder / f"{name}.pem", folder / f"{name}.key")
    request, settings = folder / f"{name}.csr", folder / f"{name}.ext"
    settings.write_text("\n".join(extensions) + "\n")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", made.key]
    openssl("req", "-new", *key, "-subj", subject or f"/CN={name}", "-out", request)
    signer = ["-CA", issuer.path, "-CAkey", issuer.key] if issuer else ["-signkey", made.key]
    openssl("x509", "-req", "-in", request, *signer, "-days", days, "-extfile", settings, "-out", made.path)
    return made


def authority(folder: Path, name: str, issuer: Certificate | None = None) -> Certificate:
    return issue(folder, name, issuer, "basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign")


def tcp_addresses(daemon: Daemon) -> list[str]:
    """Where it listens, in the configuration's order. A port of 0 there has the system choose one."""
    return re.findall(r"listening on (?:tls://)?(127\.0\.0\.1:\d+)", daemon.log)
