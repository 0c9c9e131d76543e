import numpy as np
import pytest

from hpcluq import InputError
from hpcluq.models.batch import Batch

BOTH_WAYS = pytest.mark.parametrize("vectorised", [False, True])
K = np.array([[1.0], [2.0], [3.0], [4.0], [5.0]])


@BOTH_WAYS
def test_it_fails_only_where_it_raises(model_of, vectorised):
    source = """
        import numpy as np
        def f(times, k, scale):
            if np.any(k == 3):
                raise ValueError("not three")
            return np.stack([scale * np.exp(-k * times), k * times], axis=-1)
    """
    model = model_of(source, constants={"scale": 2}, channels=["a", "b"], vectorised=vectorised)
    batch = model.runner(["k"])(K)
    assert batch.failures == {2: "ValueError: not three (model.py, line 5)"}
    np.testing.assert_allclose(batch.series[[0, 4], :, 0], 2 * np.exp(-np.outer([1, 5], [0, 1])))


def test_a_transposed_result_is_refused(model_of):
    model = model_of("def f(times, k): return [times, times]", channels=["a", "b"], times=[0, 1, 2])
    assert "shape (2, 3), not (3, 2)" in model.runner(["k"])(K).failures[0]


@BOTH_WAYS
def test_a_member_may_change_all_that_it_is_given_and_reuse_what_it_returns(model_of, vectorised):
    source = """
        import numpy as np
        buffers = {}
        def f(times, k, pools, state=np.ones(1)):
            state *= 2
            pools["fast"].append(1)
            times += len(pools["fast"])
            k *= state[0]
            buffer = buffers.setdefault(np.shape(k), k * times)
            buffer[...] = k * times
            return buffer
    """
    run = model_of(source, constants={"pools": {"fast": []}}, vectorised=vectorised).runner(["k"])
    first = run(K)
    second = run(K[::-1])
    np.testing.assert_array_equal(first.series[..., 0], np.outer([1, 2, 3, 4, 5], [2, 4]))
    np.testing.assert_array_equal(second.series, first.series[::-1])


@pytest.mark.parametrize(
    ("result", "vectorised"),
    [
        ("np.ma.masked_greater(k * times, 3.5)", False),
        ("np.ma.masked_greater(k * times, 3.5)", True),
        ("np.ma.masked_greater((k * times).astype(int), 3.5)", False),
        ("list(np.ma.masked_greater(k * times, 3.5))", False),
        ("[[0], [k if k < 3.5 else np.ma.masked]]", False),
    ],
)
def test_a_masked_value_is_a_gap(model_of, result, vectorised):
    batch = model_of(f"import numpy as np\ndef f(times, k): return {result}", vectorised=vectorised).runner(["k"])(K)
    assert not batch.failures
    np.testing.assert_array_equal(batch.series[:, 1, 0], [1, 2, 3, np.nan, np.nan])
    np.testing.assert_array_equal(batch.gaps, np.isnan(batch.series))
    rejoined = Batch.join([batch.take(np.array([4])), Batch.failed((2, 1), "why")])
    assert (rejoined.gaps[:, 1, 0].tolist(), rejoined.failures) == ([True, False], {1: "why"})


@BOTH_WAYS
def test_fields_come_back_beside_the_series(model_of, vectorised):
    source = """
        import numpy as np
        def f(times, k):
            assert np.all(k != 1)
            return k * times, {"depth": np.ma.masked_greater(k * np.arange(3), 9)}
    """
    batch = model_of(source, vectorised=vectorised).runner(["k"])(K).take(np.array([0, 1, 4]))
    assert batch.fields["depth"].dtype == np.float32
    np.testing.assert_array_equal(batch.fields["depth"], [[np.nan] * 3, [0, 2, 4], [0, 5, -np.inf]])


def test_a_field_of_another_shape_fails_its_member(model_of):
    batch = model_of("def f(times, k): return times, {'depth': [0.0] * (2 if k < 5 else 3)}").runner(["k"])(K)
    assert batch.failures == {4: "its field 'depth' has shape (3,), and other members' have (2,)"}


@BOTH_WAYS
def test_whole_numbers_arrive_whole(model_of, vectorised):
    whole = np.array([2**53 + 1, 4])
    run = model_of("def f(times, k): return (k & 7) + times", vectorised=vectorised).runner(["k"])
    assert run(whole[:, None].astype(float), whole={"k": whole}).series[:, 0, 0].tolist() == [1, 4]


def test_a_covariate_needs_no_default_and_keeps_one_that_it_has(model_of):
    model = model_of("def f(times, k, dose, weight=70): return k * dose / weight + times", parameters=["k", "dose"])
    with pytest.raises(InputError, match="needs 'dose'"):
        model.check({"k": 1.0})
    model = model.with_covariates({"dose": 140.0, "weight": 1.0})
    model.check({"k": 1.0})
    assert model.runner(["k"])(K).series[0, 0, 0] == 2
    assert model.runner(["k", "dose", "weight"])(np.array([[1.0, 6.0, 2.0]])).series[0, 0, 0] == 3


def test_an_unused_constant_is_ignored_unless_it_may_be_a_slip(model_of):
    source = "GAIN = 2\ndef f(times, k): return GAIN * k * times"
    noted = model_of(source, constants={"note": 1})
    assert noted.fingerprint() == model_of(source).fingerprint()
    assert not noted.runner(["k"])(K).failures
    with pytest.raises(InputError, match="no such parameter"):
        model_of(source, constants={"gain": 3})
    with pytest.raises(InputError, match="no such parameter"):
        model_of("def f(times, k, g=9.81): return times", constants={"gravity": 1.6})
