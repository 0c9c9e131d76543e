#!/bin/sh
# Each member is a job of its own, 50 at a time. For padcirc, add: --set model.ranks=4
exec hpcluq submit "$(dirname "$0")/shinnecock.toml" --set model.launch=jobs --workers 50 "$@"
