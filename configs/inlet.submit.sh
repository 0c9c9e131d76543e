#!/bin/sh
# Members take under a second, so they run on Dask workers. Site settings come from your profile.
exec hpcluq submit "$(dirname "$0")/inlet.toml" --workers 8 "$@"
