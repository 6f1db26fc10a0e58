"""The sandbox, the disk, and who may read the home."""

import os
import shlex
import shutil
import sys

from talaria.adapters.databases.mounts import is_shared_mount
from talaria.adapters.sandbox.bubblewrap import Bubblewrap
from talaria.adapters.sandbox.packages import WheelFolder
from talaria.config.home import Home
from talaria.config.settings import Settings
from talaria.gateway.doctor.findings import Finding

FULL_BYTES = 100_000_000
LOW_BYTES = 1_000_000_000


async def sandbox(home: Home, settings: Settings) -> Finding:
    meanwhile = "Only owners can run commands, each after approval"
    if settings.sandbox.backend == "none":
        return Finding("sandbox", "skipped", f"sandbox.backend is none. {meanwhile}.")
    if not (shortcoming := await Bubblewrap(home.root, WheelFolder(home.cache).folder).probe()):
        return Finding("sandbox", "ok", "Commands run under bubblewrap.")
    if sys.platform != "linux":
        remedy = "For a sandbox, run Talaria on Linux or in its container."
    elif not shutil.which("bwrap"):
        remedy = "Install the package bubblewrap."
    else:
        remedy = (
            "Allow unprivileged user namespaces. In Docker, add deploy/compose.sandbox.yaml; "
            "on Ubuntu, give bwrap an AppArmor profile that allows `userns`."
        )
    return Finding("sandbox", "warning", f"{meanwhile}, since {shortcoming}.", remedy)


async def disk(home: Home) -> Finding:
    folder = next(path for path in (home.root, *home.root.parents) if path.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        remedy = "Give this user that folder, or point TALARIA_HOME at another."
        return Finding(
            "disk", "failed", f"{folder} is not a folder that can be written to.", remedy
        )
    free = shutil.disk_usage(folder).free
    detail = f"{free / 1e9:.1f} GB is free for {home.root}."
    if free < LOW_BYTES:
        remedy = f"Free some space. {home.cache} can go, and retention limits the history."
        return Finding("disk", "failed" if free < FULL_BYTES else "warning", detail, remedy)
    if is_shared_mount(folder):
        remedy = "It is a network or shared mount, where SQLite is slower. Prefer a local disk."
        return Finding("disk", "warning", detail, remedy)
    return Finding("disk", "ok", detail)


async def file_modes(home: Home) -> Finding:
    check = "file modes"
    if not home.root.is_dir():
        return Finding(check, "skipped", "There is no home yet.")
    paths = [path for path in (home.root, home.env, home.database) if path.exists()]
    if barred := [path for path in paths if not os.access(path, os.R_OK)]:
        remedy = "Run Talaria as the user who owns the home, or change its owner with chown."
        return Finding(check, "failed", f"This user cannot read {barred[0]}.", remedy)
    exposed = [path for path in paths if path != home.database and path.stat().st_mode & 0o077]
    if not exposed:
        return Finding(check, "ok", "Only this user can read the home and its secrets.")
    names = [str(path) for path in exposed]
    return Finding(
        check,
        "failed" if {home.root, home.env} <= set(exposed) else "warning",
        f"The mode of {' and '.join(names)} lets other users in.",
        f"Run `chmod go= {shlex.join(names)}`.",
    )
