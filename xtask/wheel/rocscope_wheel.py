"""Packs the archive's files as a wheel, so that they install into an environment's own prefix.

`cargo xtask dist` runs this as `rocscope_wheel.py ROOT FOLDER PLATFORM`. It is also pip's build
backend. The wheel has no Python in it, and so serves every version.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

DOCUMENTS = Path("share/doc/rocscope")
METADATA = """\
Metadata-Version: 2.1
Name: rocscope
Version: {version}
Summary: A tracer for AMD's ROCm: HSA and HIP calls, kernels, code objects and ROCTx markers
License: MIT
Classifier: Operating System :: POSIX :: Linux
Description-Content-Type: text/markdown

"""
WHEEL = """\
Wheel-Version: 1.0
Generator: rocscope
Root-Is-Purelib: false
Tag: {tag}
"""


class Wheel:
    """A zip file, with the list of its members' hashes that installers check."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self.archive = archive
        self.rows: list[tuple[str, str, str]] = []

    def add(self, name: str, contents: bytes, is_executable: bool = False) -> None:
        member = zipfile.ZipInfo(name)
        member.external_attr = (stat.S_IFREG | (0o755 if is_executable else 0o644)) << 16
        self.archive.writestr(member, contents, zipfile.ZIP_DEFLATED)
        digest = base64.urlsafe_b64encode(hashlib.sha256(contents).digest()).rstrip(b"=")
        self.rows.append((name, f"sha256={digest.decode()}", str(len(contents))))

    def add_record(self, name: str) -> None:
        record = io.StringIO()
        csv.writer(record, lineterminator="\n").writerows([*self.rows, (name, "", "")])
        self.add(name, record.getvalue().encode())


def pack(root: Path, folder: Path, platform: str) -> Path:
    """Packs `root`, which is named `rocscope-VERSION-...` and is laid out as `/usr/local` is."""
    version = root.name.split("-")[1]
    stem, tag = f"rocscope-{version}", f"py3-none-{platform}"
    path = folder / f"{stem}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as archive:
        wheel = Wheel(archive)
        for file in sorted(file for file in root.rglob("*") if file.is_file()):
            name = file.relative_to(root)
            place = f"scripts/{name.name}" if name.parent == Path("bin") else f"data/{name}"
            is_executable = bool(file.stat().st_mode & stat.S_IXUSR)
            wheel.add(f"{stem}.data/{place}", file.read_bytes(), is_executable)
        readme = (root / DOCUMENTS / "README.md").read_bytes()
        wheel.add(f"{stem}.dist-info/METADATA", METADATA.format(version=version).encode() + readme)
        wheel.add(f"{stem}.dist-info/LICENSE", (root / DOCUMENTS / "LICENSE").read_bytes())
        wheel.add(f"{stem}.dist-info/WHEEL", WHEEL.format(tag=tag).encode())
        wheel.add_record(f"{stem}.dist-info/RECORD")
    return path


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """Builds for this machine. The setting `built=DIR` packs that folder's binary instead."""
    command = ["cargo", "xtask", "files"]
    if config_settings and "built" in config_settings:
        command += ["--built", config_settings["built"]]
    try:
        task = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    except FileNotFoundError:
        sys.exit("building rocscope needs Rust's cargo; install Rust, or install rocscope's wheel")
    if task.returncode != 0:
        sys.exit("rocscope did not build; see the errors above")
    return pack(Path(task.stdout.rstrip("\n")), Path(wheel_directory), "linux_x86_64").name


if __name__ == "__main__":
    print(pack(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]))
