import subprocess
import sys

import pytest

from talaria.config import locks

HOLD = """
import pathlib, sys
from talaria.config import locks
with locks.blocking(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


async def test_a_lock_keeps_others_out_until_its_process_dies(tmp_path):
    path, pipe = tmp_path / "new" / "file.lock", subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", HOLD, path], stdin=pipe, stdout=pipe) as holder:
        holder.stdout.readline()
        with pytest.raises(TimeoutError, match=r"file\.lock"):
            async with locks.waiting(path, 0.05):
                pass
        holder.kill()
        async with locks.waiting(path):
            with locks.trying(path) as taken:
                assert not taken
    with locks.trying(path) as taken:
        assert taken
