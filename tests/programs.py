"""Programs that some tests need."""

import os
import shutil

import pytest


def need(program, *folders):
    """The program's path. Without it the test is skipped, or fails under CI."""
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", *map(str, folders)])
    return shutil.which(program, path=path) or missing(f"{program} is not installed")


def missing(reason):
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)
