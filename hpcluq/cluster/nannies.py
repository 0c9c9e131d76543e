"""Two waits in the start of Dask's nannies, which no setting of Dask's removes.

A release of Dask that renames these attributes is not harmed by them, and starts a little more slowly.
"""

import distributed.utils
from distributed.nanny import WorkerProcess

LOOK_SECONDS = 0.005  # Between a nanny's looks for its new worker. Dask's 50 ms is longer than a forked worker takes.


def hasten_nannies() -> None:
    """Call before any starts, while `forking`."""
    WorkerProcess._init_msg_interval = LOOK_SECONDS
    distributed.utils._forkserver_preload_set = True  # Or it imports pandas, only to list it for a server that is up.
