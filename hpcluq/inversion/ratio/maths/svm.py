"""Support vector classifiers: trained by scikit-learn, then kept as plain arrays that a store can hold."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hpcluq.inversion.ratio.maths.kernels import Kernel
from hpcluq.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Classifier:
    """One decision function for each pair of classes. Each votes for its first class where it is positive."""

    kernel: Kernel
    vectors: Floats  # (vector, feature)
    weights: Floats  # (vector, pair)
    intercepts: Floats  # (pair,)
    classes: Ints

    def __call__(self, features: Floats) -> Ints:
        """The class with the most votes, for features (member, feature)."""
        wins = self.kernel.expand(features, self.vectors, self.weights) + self.intercepts > 0
        votes = np.zeros((len(features), len(self.classes)), np.int64)
        for pair, (first, second) in enumerate(combinations(range(len(self.classes)), 2)):
            votes[:, first] += wins[:, pair]
            votes[:, second] += ~wins[:, pair]
        return self.classes[votes.argmax(axis=1)]


def train(features: Floats, labels: Ints, kernel: Kernel, penalty: float) -> Classifier:
    """Fit a one-against-one C-SVM, where C is `penalty`, to features (member, feature)."""
    classes = np.unique(labels)
    if len(classes) == 1:
        return Classifier(kernel, features[:0], np.zeros((0, 0)), np.zeros(0), classes)
    from sklearn.svm import SVC

    svm = SVC(kernel=kernel.name, C=penalty, gamma=kernel.gamma, degree=kernel.degree, coef0=kernel.coef0)
    svm.fit(features, labels)
    owner = np.repeat(np.arange(len(classes)), svm.n_support_)
    # A vector of class i has its coefficient against class j in row j of dual_coef_, with row i left out.
    weights = np.column_stack(
        [
            (owner == i) * svm.dual_coef_[j - 1] + (owner == j) * svm.dual_coef_[i]
            for i, j in combinations(range(len(classes)), 2)
        ]
    )
    sign = -1.0 if len(classes) == 2 else 1.0  # With two classes, scikit-learn's positive side is the second.
    vectors = svm.support_vectors_
    if kernel.name == "linear":  # Each decision is then one plane, however many vectors support it.
        vectors = weights.T @ vectors
        weights = np.eye(len(vectors))
    return Classifier(kernel, vectors, sign * weights, sign * svm.intercept_, classes)


class Score(NamedTuple):
    """How many held-out members were misclassified, and how many were tested."""

    mistakes: int
    tested: int


def folds(members: int, count: int, seed: int) -> list[Ints]:
    """The held-out members of each fold."""
    return np.array_split(np.random.default_rng(seed).permutation(members), min(count, members))


def cross_validate(
    features: Floats, labels: Ints, kernel: Kernel, penalty: float, held_out: list[Ints], give_up: float = np.inf
) -> Score:
    """Train without each fold of members in turn, and test on it.

    It stops after the fold in which the mistakes reach `give_up`. With a rival's total there, no choice changes.
    """
    mistakes = 0
    tested = 0
    for fold in held_out:
        classifier = train(np.delete(features, fold, axis=0), np.delete(labels, fold), kernel, penalty)
        mistakes += int((classifier(features[fold]) != labels[fold]).sum())
        tested += len(fold)
        if mistakes >= give_up:
            break
    return Score(mistakes, tested)
