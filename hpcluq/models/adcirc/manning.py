"""Manning's n by region or by class: the keys of `[[model.manning]]`, and the fort.13 that they give a member."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from hpcluq.errors import InputError
from hpcluq.models.adcirc.edits import edit_control
from hpcluq.models.adcirc.fort13 import MANNING, Attributes, read_attributes
from hpcluq.models.adcirc.fort14 import Nodes, read_nodes
from hpcluq.models.adcirc.fort15 import Control
from hpcluq.models.adcirc.namelists import read_group
from hpcluq.models.adcirc.records import read_text, words
from hpcluq.models.adcirc.settings import Setting, Values, value_of
from hpcluq.numerics.arrays import Floats, Mask
from hpcluq.section import File, Section, file_digest

SAME_CLASS = 1e-6  # Values of n within this share of each other are one class. Many files come from float32.
OTHER_FRICTION = ("quadratic_friction_coefficient_at_sea_floor", "chezy_friction_coefficient_at_sea_floor")
MANNING_LAWS = (1, 3)  # the values of NOLIBF under which ADCIRC takes Manning's n

Range = tuple[float, float]


class Region(Section):
    """The nodes that meet all the conditions given, and their new n or the factor on their old one."""

    n: Setting | None = None
    factor: Setting | None = None
    was: float | Range | None = None
    depth: Range | None = None
    polygon: Annotated[tuple[tuple[float, float], ...], Field(min_length=3)] | None = None
    nodes: File | None = None

    @model_validator(mode="after")
    def _one_change(self) -> Self:
        if (self.n is None) == (self.factor is None):
            raise ValueError("give either n or factor, as a parameter's name or a number")
        return self

    def fingerprint(self) -> dict[str, Any]:
        settings = self.model_dump(mode="json", exclude_defaults=True)
        if self.nodes:
            settings["nodes"] = file_digest(self.nodes)
        return settings

    def select(self, nodes: Nodes, manning: Floats) -> Mask:
        """Shape (node,). `manning` is the user's own."""
        selected = np.ones(len(nodes.labels), bool)
        if self.was is not None:
            selected &= manning >= np.min(self.was) * (1 - SAME_CLASS)
            selected &= manning <= np.max(self.was) * (1 + SAME_CLASS)
        if self.depth:
            selected &= (min(self.depth) <= nodes.depths) & (nodes.depths <= max(self.depth))
        if self.polygon:
            from matplotlib.path import Path as Outline

            selected &= Outline(np.array(self.polygon)).contains_points(nodes.places)
        if self.nodes:
            selected &= _listed(self.nodes, nodes)
        return selected


def _listed(path: Path, nodes: Nodes) -> Mask:
    entries = [word for line in read_text(path).splitlines() for word in words(line.partition("#")[0])]
    known = set(map(str, nodes.labels.tolist()))
    for entry in entries:
        if entry not in known:
            raise InputError(f"{path} must list the numbers of the mesh's nodes, but has '{entry}'.")
    return np.isin(nodes.labels, [int(entry) for entry in entries])


@dataclass(frozen=True)
class Friction:
    """The regions, laid on the mesh."""

    regions: tuple[Region, ...]
    selected: list[Mask]  # for each region, shape (node,)
    attributes: Attributes

    def fort13(self, values: Values) -> str:
        """The regions are applied in order, so a later one overrides or scales an earlier one."""
        manning = self.attributes.manning.copy()
        for number, (region, selected) in enumerate(zip(self.regions, self.selected, strict=True), 1):
            if region.n is not None:
                manning[selected] = _positive(region.n, values, f"[[model.manning]] {number}: n")
            if region.factor is not None:
                manning[selected] *= _positive(region.factor, values, f"[[model.manning]] {number}: factor")
        unset = np.isnan(manning).sum()
        if unset:
            raise InputError(
                f"The case has no Manning's n of its own, and [[model.manning]] leaves {unset:,} nodes without one. "
                "Start with an entry for the whole mesh, such as n = 0.02."
            )
        return self.attributes.text_with(manning)


def load_friction(regions: tuple[Region, ...], mesh: Path, fort13: Path | None) -> Friction:
    """A real mesh's attributes are too large to send with each task, so a process reads them once and keeps them."""
    paths = [mesh, fort13, *(region.nodes for region in regions)]
    versions = tuple((path.stat().st_mtime_ns, path.stat().st_size) for path in paths if path)
    return _load_friction(regions, mesh, fort13, versions)


@lru_cache(1)
def _load_friction(regions: tuple[Region, ...], mesh: Path, fort13: Path | None, versions: object) -> Friction:
    nodes = read_nodes(mesh)
    attributes = Attributes.empty(nodes.labels)
    if fort13:
        attributes = read_attributes(fort13, nodes.labels)
    selected = [region.select(nodes, attributes.manning) for region in regions]
    for number, (region, mask) in enumerate(zip(regions, selected, strict=True), 1):
        if not mask.any():
            raise InputError(f"[[model.manning]] {number} has no nodes. {_extents(region, nodes, attributes)}")
    return Friction(regions, selected, attributes)


def _positive(setting: Setting, values: Values, where: str) -> float:
    """ADCIRC squares n, and takes one that is not positive for none."""
    value = value_of(setting, values, where)
    if not value > 0:
        raise InputError(f"{where} is {value:g}, but must be positive.")
    return value


def _extents(region: Region, nodes: Nodes, attributes: Attributes) -> str:
    """What the region's conditions were tried against."""
    left, bottom = nodes.places.min(axis=0)
    right, top = nodes.places.max(axis=0)
    sentence = (
        f"The mesh spans x = {left:g} to {right:g}, y = {bottom:g} to {top:g}, "
        f"and depths of {nodes.depths.min():g} to {nodes.depths.max():g}."
    )
    if region.was is None:
        return sentence
    if np.isnan(attributes.manning).all():
        return "The case has no Manning's n for `was` to match."
    classes, counts = np.unique(attributes.manning, return_counts=True)
    commonest = classes[np.argsort(-counts)[:10]]
    return f"{sentence} Its commonest values of n are {', '.join(f'{value:g}' for value in commonest)}."


def loading_manning(control: Control) -> str:
    """The text of fort.15, with Manning's n among the attributes that it loads."""
    law = control.integer("NOLIBF")
    if law not in MANNING_LAWS:
        raise InputError(f"ADCIRC takes Manning's n with NOLIBF = 1, but fort.15 has {law}. Set it in [model] edit.")
    if read_group(control.text, "subgridControl").get("level0"):
        raise InputError("With &subgridControl, friction comes from the lookup table, so Manning's n can't be varied.")
    if MANNING in control.attributes:
        return control.text
    for name in OTHER_FRICTION:
        if name in control.attributes:
            raise InputError(f"fort.15 takes its friction from {name}, which Manning's n would replace.")
    lines = control.lines.copy()
    lines.insert(control.records["NWP"].line + 1, MANNING)
    # The count must be right before the file can be followed past it, but an edit needs only to reach it.
    return edit_control("\n".join(lines), {"NWP": control.integer("NWP") + 1})
