"""Prints a fort.14: a shelf that opens to the west, and a shallow bay behind a barrier with one inlet.

Usage: python inlet.mesh.py [SIDE WEST SOUTH], for square cells of that side from that corner. The default, in metres,
gives inlet.fort.14 and manning.fort.14. In degrees, 0.1 -85 27 gives hurricane.fort.14.
"""

import sys

SIDE, WEST, SOUTH = map(float, sys.argv[1:] or [1000, 0, 0])
COLUMNS = 24
ROWS = 12
BARRIER = range(10, 12)  # its columns of cells
INLET = range(5, 7)  # its rows

cells = [(i, j) for i in range(COLUMNS) for j in range(ROWS) if i not in BARRIER or j in INLET]
corners = [[(i, j), (i + 1, j), (i + 1, j + 1), (i, j + 1)] for i, j in cells]
nodes = {point: number for number, point in enumerate(sorted({point for cell in corners for point in cell}), 1)}
triangles = [triangle for a, b, c, d in corners for triangle in ((a, b, c), (a, c, d))]

# The boundary is the edges that only one cell has. Followed in their direction, they keep the water on the left.
edges = {(cell[k - 1], cell[k]) for cell in corners for k in range(4)}
following = {start: end for start, end in edges if (end, start) not in edges}
sea = [(0, j) for j in range(ROWS, -1, -1)]
land = [(0, 0)]
while land[-1] != sea[0]:
    land.append(following[land[-1]])

print("Idealised inlet", f"{len(triangles)} {len(nodes)}", sep="\n")
for (i, j), number in nodes.items():
    print(number, round(WEST + i * SIDE, 6), round(SOUTH + j * SIDE, 6), max(16.0 - i, 5.0))
for number, triangle in enumerate(triangles, 1):
    print(number, 3, *(nodes[point] for point in triangle))
print(1, len(sea), len(sea), *(nodes[point] for point in sea), sep="\n")
print(1, len(land), f"{len(land)} 20", *(nodes[point] for point in land), sep="\n")
