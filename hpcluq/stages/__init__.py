"""One file a stage. Each joins numerics to the store and the executor."""
