"""The fork server, which starts before the driver knows what the study's workers need, or whether it needs any."""

import os
import subprocess
import sys

import pytest

PRELUDE = """
import multiprocessing, os, signal
from hpcluq.cluster.forking import forking, head_start

def in_a_child(expression):
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(eval, [expression])
"""


def printed_by(program, folder):
    """It returns only once the server has ended too, as that holds the pipes."""
    environment = {**os.environ, "TMPDIR": str(folder)}
    ended = subprocess.run(
        [sys.executable, "-c", PRELUDE + program], capture_output=True, text=True, timeout=120, env=environment
    )
    assert ended.stderr == ""
    return ended.stdout.strip()


def test_an_early_server_imports_what_is_named_later_and_leaves_its_children_as_usual(tmp_path):
    program = """
with head_start(["wave"]), forking(["colorsys", "sched"]):
    print(in_a_child("[name in __import__('sys').modules for name in ('distributed', 'zarr', 'sched', 'pandas')]"))
    print(in_a_child("'wave' in __import__('sys').modules"))
    print(in_a_child("__import__('gc').isenabled(), __import__('signal').getsignal(2).__name__"))
print([name for name in os.environ if name.endswith("_IMPORTS")])
"""
    assert printed_by(program, tmp_path).splitlines() == [
        "[True, True, True, False]",
        "True",
        "(True, 'default_int_handler')",
        "[]",
    ]


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_a_server_that_is_never_used_ends_with_its_driver(tmp_path, ending):
    assert printed_by(f"with head_start():\n    print('started', flush=True)\n    {ending}", tmp_path) == "started"
    if ending == "pass":
        assert not list(tmp_path.glob("hpcluq-*"))


def test_a_server_that_cannot_start_stops_no_run_that_needs_none(tmp_path):
    program = "import tempfile\ntempfile.tempdir = os.devnull\nwith head_start():\n    print('went on')"
    assert printed_by(program, tmp_path) == "went on"
