import numpy as np
import pytest


@pytest.mark.parametrize("timeout", [None, 100], ids=["in this process", "isolated"])
def test_no_member_runs_once_there_are_enough(model_of, tmp_path, timeout):
    log = tmp_path / "calls"
    source = f"""
        def f(times, k):
            print(k, file=open({str(log)!r}, "a"), flush=True)
            return times + 1 / (k - 2)
    """
    run = model_of(source, timeout=timeout).runner(["k"])
    batch = run(np.arange(5.0)[:, None], enough=lambda member: bool(member.failures))
    assert (len(batch.series), list(batch.failures)) == (3, [2])
    assert log.read_text().split() == ["0.0", "1.0", "2.0"]
