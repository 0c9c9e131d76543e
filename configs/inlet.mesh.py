"""Prints inlet.fort.14: a shelf that opens to the west, and a shallow bay behind a barrier with one inlet."""

STEP, COLUMNS, ROWS = 1000.0, 24, 12  # square cells, in metres, each cut into two triangles
BARRIER, INLET = range(10, 12), range(5, 7)

cells = [(i, j) for i in range(COLUMNS) for j in range(ROWS) if i not in BARRIER or j in INLET]
corners = [[(i, j), (i + 1, j), (i + 1, j + 1), (i, j + 1)] for i, j in cells]
nodes = {point: number for number, point in enumerate(sorted({point for cell in corners for point in cell}), 1)}
triangles = [triangle for a, b, c, d in corners for triangle in ((a, b, c), (a, c, d))]

# The boundary is the edges that only one cell has. Followed in their direction, they keep the water on the left.
edges = {(cell[k - 1], cell[k]) for cell in corners for k in range(4)}
following = {start: end for start, end in edges if (end, start) not in edges}
sea, land = [(0, j) for j in range(ROWS, -1, -1)], [(0, 0)]
while land[-1] != sea[0]:
    land.append(following[land[-1]])

print("Idealised inlet", f"{len(triangles)} {len(nodes)}", sep="\n")
for (i, j), number in nodes.items():
    print(number, i * STEP, j * STEP, max(16.0 - i, 5.0))
for number, triangle in enumerate(triangles, 1):
    print(number, 3, *(nodes[point] for point in triangle))
print(1, len(sea), len(sea), *(nodes[point] for point in sea), sep="\n")
print(1, len(land), f"{len(land)} 20", *(nodes[point] for point in land), sep="\n")
