"""Members' outputs over a mesh or grid, as the store holds them: cut by members and by nodes, with the mesh once."""

from dataclasses import dataclass

import numpy as np

from hpcluq.ensemble.members import Members
from hpcluq.numerics.arrays import Ints, blocks
from hpcluq.numerics.fields import Values
from hpcluq.readers.mesh import Mesh
from hpcluq.store.group import Column, Group, Layout
from hpcluq.store.store import Store

MESH = "mesh"
BLOCK_VALUES = 2**23  # A task holds all nodes of some members, or some nodes of all members: 32 MiB either way.
MOST_IN_BLOCK = 256  # members, so that a small field still makes several tasks


@dataclass(frozen=True)
class Field:
    """One field of one set of members. It is cheap to send to a worker."""

    group: Group
    members: Members

    @classmethod
    def of(cls, members: Members, name: str) -> "Field":
        return cls(Group(members.group.store, field_group(members.name, name), members.group.lease), members)

    @property
    def nodes(self) -> int:
        return self.group.attributes["nodes"]

    @property
    def units(self) -> str:
        return self.group.attributes["units"]

    @property
    def node_blocks(self) -> list[slice]:
        """Runs of nodes that match the chunks."""
        return blocks(self.nodes, self.group.attributes["node_block"])

    def values(self, rows: Ints, nodes: slice) -> Values:
        """Shape (member, node). A dry node is DRY, and a missing value is NaN."""
        return self.group.read("values", rows, nodes)

    def lacking(self) -> dict[int, str]:
        """Why each finished member that lacks this field does."""
        partials = self.group.partials().values()
        return {int(member): reason for partial in partials for member, reason in partial["lacking"].items()}

    def rows(self) -> Ints:
        """The members that have this field."""
        return np.setdiff1d(self.members.done(), list(self.lacking()))


def field_group(ensemble: str, name: str) -> str:
    return f"fields/{ensemble}/{name}"


def field_names(store: Store, ensemble: str = "predicted") -> list[str]:
    """Those that the store's study has for this ensemble."""
    prefix = field_group(ensemble, "")
    return [name.removeprefix(prefix) for name in store.expected_stages() if name.startswith(prefix)]


def remove_fields(store: Store, ensemble: str) -> None:
    """They are not derived from their members, so that they outlive a change in the number of those."""
    for name in field_names(store, ensemble):
        store.remove_derived(field_group(ensemble, name))
        store[field_group(ensemble, name)].remove()


def field_layout(members: int, nodes: int, units: str) -> Layout:
    node_block = int(np.clip(BLOCK_VALUES // members, 1, nodes))
    column = Column({"node": nodes}, np.float32(np.nan), chunk={"node": node_block})
    return Layout(
        attributes={"nodes": nodes, "node_block": node_block, "units": units},
        columns={"values": column},
        members=members,
        block=int(np.clip(BLOCK_VALUES // nodes, 1, min(members, MOST_IN_BLOCK))),
    )


def mesh_layout(mesh: Mesh) -> Layout:
    variables = {
        "x": (("node",), mesh.x),
        "y": (("node",), mesh.y),
        "faces": (("face", "corner"), mesh.faces.astype(np.int32)),
    }
    return Layout(variables, {"degrees": mesh.degrees, "nodes": len(mesh.x)})


def stored_mesh(store: Store) -> Mesh:
    group = store[MESH]
    return Mesh(group.read("x"), group.read("y"), group.read("faces"), group.attributes["degrees"])
