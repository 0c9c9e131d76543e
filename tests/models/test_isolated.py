import subprocess
import sys

import numpy as np
import psutil
from running import until

from hpcluq.models.isolated import run_isolated


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_member_that_hangs_fails_alone_and_takes_its_programs_with_it(model_of, tmp_path):
    source = """
        import pathlib, re, subprocess
        def f(times, k, seed):
            with open(pathlib.Path(__file__).with_name("calls"), "a") as log:
                print(subprocess.Popen(["sleep", "100"]).pid, file=log)
            if k == 2:
                re.fullmatch("(a+)+", "a" * 100 + "b")
            return seed + k * times
    """
    model = model_of(source, timeout=1.5)
    assert model.fingerprint() == model_of(source).fingerprint()
    batch = model.runner(["k"])(np.array([[1.0], [2.0], [3.0]]), np.array([10, 20, 30]))
    assert batch.failures == {1: "timed out after 1.5 s"}
    np.testing.assert_array_equal(batch.series[:, 1, 0], [11, np.nan, 33])
    programs = (tmp_path / "calls").read_text().split()
    assert len(programs) == 3
    until(lambda: all(has_ended(int(pid)) for pid in programs))


def test_a_crash_in_a_batch_fails_one_member_and_a_leak_fails_none(model_of):
    source = """
        import os
        kept = []
        def f(times, k):
            if (k == 0).any():
                os._exit(7)
            kept.append(k)
            if len(kept) > 2:
                raise MemoryError
            return k * times
    """
    batch = run_isolated(model_of(source, vectorised=True), ["k"], np.array([[1.0], [2.0], [3.0], [0.0]]))
    assert batch.failures == {3: "it crashed its process (exit status 7)"}
    np.testing.assert_array_equal(batch.series[:3, 1, 0], [1, 2, 3])


def test_a_hung_member_does_not_outlive_its_worker():
    script = """
import os, signal, time, numpy as np
from hpcluq.models.function import FunctionModel
def f(times, k):
    print(os.getpid(), flush=True)
    os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(100)
FunctionModel(kind="function", function=f, times=[0], timeout=100).runner(["k"])(np.ones((1, 1)))
"""
    printed = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, timeout=60).stdout
    until(lambda: has_ended(int(printed)))
