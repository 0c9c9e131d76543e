"""Where our Dask clusters depart from Dask's defaults."""

SCHEDULER_OPTIONS = {
    "dashboard": False,
    "dashboard_address": "127.0.0.1:0",
    # A member that holds the GIL silences its worker, which Dask would kill after five minutes. None means that
    # default. A worker that really dies is noticed by its closed connection, and a lost node by TCP's keep-alive.
    "worker_ttl": "365 days",
}

CONFIGURATION = {
    "distributed.worker.multiprocessing-method": "forkserver",
    # By default every part of a cluster wakes a hundred times a second, on the cores that members need.
    "distributed.worker.profile.interval": "100ms",
    "distributed.admin.tick.interval": "250ms",
    # A task's arguments are bounded by our own limits, and a user could do nothing about Dask's advice.
    "distributed.admin.large-graph-warning-threshold": "1GB",
}
