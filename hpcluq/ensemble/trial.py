"""Try a study's first members, to learn what one costs. Nothing is stored."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from hpcluq.engine.job import block_size
from hpcluq.ensemble.block import time_members
from hpcluq.ensemble.ensemble import Ensemble
from hpcluq.ensemble.execute import Executed
from hpcluq.ensemble.recipe import LARGEST_BATCH
from hpcluq.ensemble.simulate import Simulated
from hpcluq.errors import RunError
from hpcluq.store.files import remove_folder


@dataclass(frozen=True)
class Trial:
    ensembles: list[Ensemble]  # with the times and the channels that a program's output showed
    member_seconds: float = 0.0
    folder_bytes: int = 0  # of the folder that a member keeps


def try_members(ensembles: list[Ensemble]) -> Trial:
    """Runs one member or, if that is quick, a few."""
    first = next((ensemble for ensemble in ensembles if isinstance(ensemble, Simulated)), None)
    if first is None:
        return Trial(ensembles)
    if isinstance(first, Executed):
        return _try_program(first, ensembles)
    count = min(LARGEST_BATCH, block_size(first.members, first.row_bytes))
    with TemporaryDirectory(prefix="hpcluq-check-") as root:
        timed = time_members(replace(first.recipe, root=Path(root)), first.parameters[:count])
    if len(timed.batch.failures) == len(timed.batch.series):
        raise RunError(f"The trial member failed: {timed.batch.failures[0]}")
    return Trial(ensembles, timed.member_seconds)


def _try_program(first: Executed, ensembles: list[Ensemble]) -> Trial:
    """Run member 0 here, and not as a job. If it fails, its folder stays for the user to look into."""
    model = first.recipe.model
    if model.launch == "jobs":
        model = model.model_copy(update={"launch": "worker", "launcher": None})
    root = Path(mkdtemp(prefix="hpcluq-check-", dir=Path.cwd()))
    with ExitStack() as clean_up:
        clean_up.callback(remove_folder, root)
        recipe = replace(first.recipe, model=model, root=root / first.name)
        recipe.shared.make()
        began = time.monotonic()
        output = recipe.output(0, first.parameters[0])
        seconds = time.monotonic() - began
        if isinstance(output, str):
            clean_up.pop_all()
            raise RunError(f"The trial member failed: {output}\nDelete {root.name} when you have looked into it.")
        folder_bytes = sum(path.lstat().st_size for path in recipe.root.rglob("*"))
    shown = [
        ensemble.with_axes(output.times, output.channels) if isinstance(ensemble, Executed) else ensemble
        for ensemble in ensembles
    ]
    return Trial(shown, seconds, folder_bytes if model.keep == "all" else 0)
