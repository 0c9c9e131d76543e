"""The reviews of all the rounds, as one group of the store holds them."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from hpcluq.inversion.rounds.review import Review, Trust
from hpcluq.store.group import Group, Layout

_TRUST = [field.name for field in fields(Trust)]
_OWN = [field.name for field in fields(Review) if field.name != "trust"]
_DIMENSIONS = {"mean": ("parameter",), "std": ("parameter",), "proposal": ("place", "parameter")}


def history_layout(reviews: Sequence[Review], digests: Sequence[str], names: list[str]) -> Layout:
    """`digests` identify the runs that each review saw."""
    columns = {name: [getattr(review, name) for review in reviews] for name in _OWN}
    columns |= {name: [getattr(review.trust, name) for review in reviews] for name in _TRUST}
    variables = {name: (("round", *_DIMENSIONS.get(name, ())), np.array(values)) for name, values in columns.items()}
    variables["round"] = ("round",), np.arange(len(reviews))
    variables["parameter"] = ("parameter",), np.array(names)
    return Layout(variables, {"digests": list(digests)})


def read_history(group: Group) -> list[Review]:
    """Empty if the group is absent or unfinished."""
    if not group.is_complete():
        return []
    columns = {name: group.read(name) for name in _OWN + _TRUST}
    reviews = []
    for index in range(len(columns["runs"])):
        trust = Trust(**{name: columns[name][index] for name in _TRUST})
        reviews.append(Review(trust=trust, **{name: columns[name][index] for name in _OWN}))
    return reviews
