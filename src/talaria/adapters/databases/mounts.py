"""Whether a folder is on a file system whose locks and shared memory SQLite cannot rely on."""

from pathlib import Path

_SHARED = ("nfs", "cifs", "smb", "9p", "virtiofs", "vboxsf", "fuse.", "fakeowner", "ceph", "drvfs")


def is_shared_mount(folder: Path, table: Path = Path("/proc/self/mounts")) -> bool:
    try:
        rows = [line.split() for line in table.read_text(errors="replace").splitlines()]
    except OSError:
        return False
    kinds = {Path(row[1].replace("\\040", " ")): row[2] for row in rows}
    folder = folder.resolve()
    mount = next((path for path in (folder, *folder.parents) if path in kinds), None)
    return mount is not None and kinds[mount].startswith(_SHARED)
