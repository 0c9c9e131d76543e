"""The groups of the store that few runs fill."""

ROUNDS = "rounds"  # the added members
HISTORY = "emulator/rounds"  # a review of each round
CHOICE = "emulator/choice"  # whether an emulator stands in for the members, and why
EMULATOR = "emulator/inversion"
CHECK = "emulator/check"  # whether it can be trusted at the final answer
