"""The private PostgreSQL's files: where they live, who owns them, and their first set-up."""

import hashlib
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from exploration.errors import UserError
from exploration.services import postgres_programs
from exploration.services.logs import ServiceFailed, log_of

ROLE = "exploration"
DATABASES = ("exploration", "airflow")
PORT = 5432  # Only names the socket: nothing listens on the network.
ROOT_CLUSTERS = Path("/var/lib/exploration-postgres")
_PLAIN_AND_SHORT = re.compile(r"[\w./-]{1,85}", re.ASCII)


@dataclass(frozen=True)
class Cluster:
    home: Path

    @property
    def folder(self) -> Path:
        return (self.home / "postgres").resolve()

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def installation(self) -> Path:
        return self.folder / "programs"

    @property
    def sockets(self) -> Path:
        """A socket's path is limited to about 100 bytes, and has to survive URLs and Postgres's lists."""
        if _PLAIN_AND_SHORT.fullmatch(str(self.folder)):
            return self.folder
        return Path("/tmp") / f"exploration-{hashlib.sha256(bytes(self.folder)).hexdigest()[:16]}"

    def url(self, database: str) -> str:
        return f"postgresql://{ROLE}@/{database}?host={self.sockets}&port={PORT}"

    @property
    def account(self) -> dict[str, Any]:
        """How to run one of PostgreSQL's programs, which refuse to run as root."""
        owner = self.folder.stat()
        return _running_as(owner.st_uid, owner.st_gid)

    def prepare(self) -> Path:
        """Makes whatever is missing, and returns the folder of PostgreSQL's programs."""
        if not self.folder.exists():
            self._make_folder()
        if os.geteuid() == 0 and self.folder.stat().st_uid == 0:
            self._hand_over(self.folder)
        self._make_sockets()
        major = int((self.data / "PG_VERSION").read_text()) if self.data.exists() else None
        wanted = (self.installation, major, self.account)
        programs = postgres_programs.find(*wanted) or postgres_programs.install(*wanted)
        if major is None:
            self._initialise(programs)
        return programs

    def _make_folder(self) -> None:
        place = self.home / "postgres"
        if place.is_symlink():
            raise UserError(f"{place} links to {self.folder}, which is gone. Restore it, or remove the link.")
        if os.geteuid() != 0 or _can_enter(self.home):
            place.mkdir(mode=0o700)
            return
        # Opening up the user's folders is not ours to do, so the cluster goes where its account can reach.
        ROOT_CLUSTERS.mkdir(exist_ok=True)
        ROOT_CLUSTERS.chmod(0o711)
        place.symlink_to(tempfile.mkdtemp(prefix="cluster-", dir=ROOT_CLUSTERS))

    def _hand_over(self, folder: Path) -> None:
        account = _service_account()
        os.chown(folder, account.pw_uid, account.pw_gid)

    def _make_sockets(self) -> None:
        """Whoever can reach the socket is trusted, so its folder must be ours alone."""
        owner = self.folder.stat()
        if not os.path.lexists(self.sockets):
            self.sockets.mkdir(mode=0o700)
        if self.sockets.lstat().st_uid == 0 == os.geteuid():
            os.lchown(self.sockets, owner.st_uid, owner.st_gid)
        if not self.has_own_sockets():
            raise UserError(f"{self.sockets} belongs to another account. Remove it, or use another home.")
        self.sockets.chmod(0o700)

    def has_own_sockets(self) -> bool:
        return not self.sockets.is_symlink() and self.sockets.stat().st_uid == self.folder.stat().st_uid

    def _initialise(self, programs: Path) -> None:
        """Builds the cluster under another name, so that an interrupted set-up is never taken for one."""
        for abandoned in self.folder.glob("unfinished-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        draft = self.folder / f"unfinished-{os.urandom(4).hex()}"
        self._run(programs / "initdb", "-D", draft, "-U", ROLE, "-A", "trust", "-E", "UTF8", "--locale=C")
        statements = "".join(f"CREATE DATABASE {name}\n" for name in DATABASES)
        single_user = ("--single", "-D", draft, "-c", "exit_on_error=on", "postgres")
        self._run(programs / "postgres", *single_user, statements=statements)
        draft.rename(self.data)

    def _run(self, *command: str | Path, statements: str = "") -> None:
        with log_of("postgres").open("ab") as log:
            done = subprocess.run(command, input=statements.encode(), stdout=log, stderr=log, **self.account)
        if done.returncode:
            raise ServiceFailed("postgres", "could not be set up")


def _running_as(user: int, group: int) -> dict[str, Any]:
    # A bare environment keeps the user's PGDATA, PGPORT and locale out of it.
    options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"}}
    return options | {"user": user, "group": group, "extra_groups": []} if os.geteuid() == 0 else options


def _service_account() -> pwd.struct_passwd:
    try:
        return pwd.getpwnam("postgres")
    except KeyError:
        return pwd.getpwnam("nobody")


def _can_enter(folder: Path) -> bool:
    account = _service_account()
    return subprocess.call(["test", "-x", folder], **_running_as(account.pw_uid, account.pw_gid)) == 0
