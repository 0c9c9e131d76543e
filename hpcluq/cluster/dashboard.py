"""Dask's dashboard: on loopback only, and loaded by its first visitor, as Bokeh takes longer than a small study."""

import getpass
import os
import socket
from urllib.parse import urlsplit

from distributed import Scheduler
from distributed.diagnostics.task_stream import TaskStreamPlugin
from tornado import web


def serve_dashboard(scheduler: Scheduler) -> str:
    """Returns its address."""

    class FirstVisit(web.RequestHandler):
        def get(self) -> None:
            from distributed.dashboard.scheduler import connect

            scheduler.http_application.applications.remove(placeholder)
            connect(scheduler.http_application, scheduler.http_server, scheduler, prefix="/")
            self.redirect("/status")

    placeholder = web.Application([(r"/(?:status)?", FirstVisit)])
    scheduler.http_application.add_application(placeholder)
    scheduler.add_plugin(TaskStreamPlugin(scheduler))  # So that a late visitor sees the earlier tasks.
    return f"http://127.0.0.1:{scheduler.http_server.port}/status"


def tunnel_command(address: str) -> str:
    """What to type on a laptop, to reach a dashboard on this host. A compute node is reached through the login node."""
    port = urlsplit(address).port
    user = getpass.getuser()
    host = socket.gethostname()
    words = ["ssh", "-N", "-L", f"{port}:127.0.0.1:{port}"]
    login_host = os.environ.get("SLURM_SUBMIT_HOST", host)
    if login_host != host:
        words += ["-J", f"{user}@{login_host}"]
    return " ".join([*words, f"{user}@{host}"])
