"""Finds PostgreSQL's programs, or installs them from conda-forge."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from exploration.errors import UserError

OLDEST = 14
# Distributions keep the server off PATH.
_PLACES = ("usr/lib/postgresql/*/bin", "usr/pgsql-*/bin", "opt/homebrew/opt/postgresql*/bin")


def candidates(prefix: Path) -> list[Path]:
    """Folders that may hold the programs: our own installation first, then the system's, newest first."""
    folders = [prefix / "bin"] if (prefix / "installed").exists() else []
    folders += [folder for place in _PLACES for folder in sorted(Path("/").glob(place), reverse=True)]
    if on_path := shutil.which("initdb"):
        folders.append(Path(on_path).resolve().parent)
    return [folder for folder in folders if (folder / "postgres").exists()]


def find(prefix: Path, major: int | None, account: dict) -> Path | None:
    """Programs that the account can run, of the cluster's major version if there is a cluster."""
    for folder in candidates(prefix):
        found = _major(folder, account)
        if found == major or (major is None and found >= OLDEST):
            return folder
    return None


def _major(folder: Path, account: dict) -> int:
    try:
        version = subprocess.check_output([folder / "postgres", "--version"], text=True, **account)
    except (OSError, subprocess.CalledProcessError):
        return 0
    number = re.search(r"\d+", version)
    return int(number[0]) if number else 0


def install(prefix: Path, major: int | None, account: dict) -> Path:
    print("Installing PostgreSQL from conda-forge...", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    try:
        _download(prefix, f"postgresql {major}.*" if major else f"postgresql >={OLDEST},<19")
    except Exception as error:  # py-rattler's errors have no common base.
        raise UserError(
            f"PostgreSQL {major or f'{OLDEST} or later'} is not installed, and conda-forge could not supply "
            f"it: {error}. Install it, or set EXPLORATION_DATABASE_URL to a server of your own."
        ) from None
    if "user" in account:
        subprocess.run(["chown", "-hR", f"{account['user']}:{account['group']}", prefix], check=True)
    (prefix / "installed").touch()
    return prefix / "bin"


def _download(prefix: Path, package: str) -> None:
    import asyncio

    import rattler

    # A cache of its own, because the installed files are hard links into it and may change owner.
    cache = prefix.with_name("downloads")

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=cache / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=False)

    shutil.rmtree(cache, ignore_errors=True)
    asyncio.run(solve_and_install())
    shutil.rmtree(cache)
