import runpy

import numpy as np
import pytest
from conftest import ROOT
from scipy import linalg, sparse

from hpcluq.transfer.findings import unclear_sets
from hpcluq.transfer.maths.clarity import clear_counts
from hpcluq.transfer.maths.coherent import spectrum

FLOWS = runpy.run_path(ROOT / "benchmarks/flows.py")["FLOWS"]


def counts(matrix):
    matrix = sparse.csr_array(matrix)
    return clear_counts(matrix, spectrum(matrix, min(10, matrix.shape[0])))


@pytest.mark.parametrize("name", ["Gyre", "Faster gyre", "Jet, 20 by 6, a day", "Jet, 24 by 12, a day"])
def test_a_real_pair_raises_no_alarm(name):
    assert 2 in counts(FLOWS[name].ulam(np.random.default_rng(0), 12))


def test_eddies_have_no_sets_and_rolls_have_three():
    assert counts(FLOWS["Eddies"].ulam(np.random.default_rng(0), 12)) == []
    assert counts(FLOWS["Rolls"].ulam(np.random.default_rng(0), 12))[0] == 3


@pytest.mark.parametrize("leak", [0, 0.01, 0.1])
@pytest.mark.parametrize("sizes", [(1, 2), (5, 9), (3, 4, 5), (4, 4, 4, 4, 7)])
def test_blocks_are_counted(sizes, leak):
    rng = np.random.default_rng(0)
    blocks = linalg.block_diag(*(rng.dirichlet(np.full(size, 5), size) for size in sizes))
    assert counts((1 - leak) * blocks + leak / sum(sizes))[0] == len(sizes)


@pytest.mark.parametrize("staying", [0, 0.9])
@pytest.mark.parametrize("seed", range(5))
def test_a_chain_that_mixes_evenly_has_no_sets(seed, staying):
    mixing = np.random.default_rng(seed).dirichlet(np.full(12, 3), 12)
    assert counts(staying * np.eye(12) + (1 - staying) * mixing) == []


def test_sets_on_which_the_members_disagree_are_not_clear():
    assert unclear_sets([2], np.array([[0.95, 0.1, 0], [0.05, 0.9, 1]])) is None
    assert "60% of the members" in str(unclear_sets([2], np.array([[0.6, 0.4, 0.6], [0.4, 0.6, 0.4]])))
    assert unclear_sets([], np.ones((1, 4))) is None
