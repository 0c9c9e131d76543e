"""Run members in a process of their own, so that one which crashes the interpreter fails alone."""

import pickle
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle
import numpy as np

from hpcluq.models.base import Batch, Model
from hpcluq.numerics.arrays import Floats


def run_isolated(model: Model, names: Sequence[str], parameters: Floats) -> Batch:
    """After a crash, the batch is halved until the members that cause it stand alone."""
    with TemporaryDirectory() as folder:
        exchange = Path(folder) / "batch"
        exchange.write_bytes(cloudpickle.dumps((model, names, parameters)))
        status = subprocess.run([sys.executable, "-m", __name__, exchange]).returncode
        if isinstance(result := pickle.loads(exchange.read_bytes()), Batch):
            return result
    if len(parameters) > 1:
        return Batch.join([run_isolated(model, names, half) for half in np.array_split(parameters, 2)])
    reason = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return Batch(np.full((1, *model.output_shape), np.nan), {0: f"it crashed its process ({reason})"})


def _serve(exchange: Path) -> None:
    model, names, parameters = pickle.loads(exchange.read_bytes())
    exchange.write_bytes(pickle.dumps(model.runner(names)(parameters)))


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
