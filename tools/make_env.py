"""Make a conda environment from an environment file, on a machine that has no conda.

    python3 tools/make_env.py environment.yml .env/build

It does nothing while the environment matches the file, and updates it in place otherwise.
A package that is named for x86, such as `gxx_linux-64`, stands for its counterpart on Arm.
"""

from __future__ import annotations

import argparse
import asyncio
import fcntl
import hashlib
import importlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

INSTALLER_PACKAGES = ("py-rattler>=0.20,<1", "pyyaml>=6,<7")
STAMP_NAME = ".made-from"


def make_installer_importable(folder: Path) -> None:
    """Put py-rattler and PyYAML on the path, fetching them into `folder` if they are absent."""
    sys.path.append(str(folder))
    if all(importlib.util.find_spec(name) for name in ("rattler", "yaml")):
        return
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--target", str(folder)]
    subprocess.run([*pip, *INSTALLER_PACKAGES], check=True, stdout=sys.stderr)
    importlib.invalidate_caches()


async def install_conda_packages(
    channels: list[str], specs: list[str], prefix: Path, platform: str | None
) -> None:
    import rattler

    target = rattler.Platform(platform) if platform else rattler.Platform.current()
    specs = [spec.replace("_linux-64", f"_{target}") for spec in specs]
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(
        channels, specs, platforms=[target, rattler.Platform("noarch")], virtual_packages=system
    )
    await rattler.install(records, prefix, platform=target, show_progress=sys.stderr.isatty())


def install(environment_file: Path, prefix: Path, platform: str | None) -> None:
    import yaml

    environment = yaml.safe_load(environment_file.read_text())
    entries = environment["dependencies"]
    conda_specs = [entry for entry in entries if isinstance(entry, str)]
    pip_specs = [spec for entry in entries if isinstance(entry, dict) for spec in entry["pip"]]
    asyncio.run(install_conda_packages(environment["channels"], conda_specs, prefix, platform))
    if pip_specs:
        pip = [str(prefix / "bin" / "python"), "-I", "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, *pip_specs], check=True, stdout=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description="Make a conda environment without conda.")
    parser.add_argument("environment_file", type=Path)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("--platform", help="another machine's, such as linux-aarch64")
    arguments = parser.parse_args()
    prefix: Path = arguments.prefix.resolve()
    os.environ["PIP_ROOT_USER_ACTION"] = "ignore"  # We never install into the system's Python.

    # An environment has its own location written into its files, so a moved one is out of date.
    wanted = hashlib.sha256(arguments.environment_file.read_bytes() + bytes(prefix)).hexdigest()
    stamp = prefix / STAMP_NAME
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if stamp.exists() and stamp.read_text() == wanted:
            return
        print(f"Installing {arguments.environment_file} into {prefix}", file=sys.stderr, flush=True)
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        make_installer_importable(prefix.parent / f"installer-{version}")
        install(arguments.environment_file, prefix, arguments.platform)
        stamp.write_text(wanted)


if __name__ == "__main__":
    main()
    # py-rattler's worker threads can outlive the interpreter and crash it as it shuts down.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)
