"""What an output folder keeps of the job that was last submitted for it."""

from dataclasses import asdict, dataclass
from pathlib import Path

from hpcluq.store.files import read_json, write_json
from hpcluq.store.lock import last_run


@dataclass(frozen=True)
class Submitted:
    """What `status` needs to know of a study's job before that job has run anything."""

    job: str
    earlier_run: str  # `run_identity` of the folder's latest run when the job was submitted

    def write(self, out: Path) -> None:
        write_json(out / "run/submitted.json", asdict(self))

    @classmethod
    def read(cls, out: Path) -> "Submitted | None":
        fields = read_json(out / "run/submitted.json")
        return cls(**fields) if fields else None


def log_path(out: Path, job: str) -> Path:
    return out / "logs" / f"study-{job}.log"


def run_identity(out: Path) -> str:
    """Text that changes whenever a new run takes the folder."""
    run = last_run(out)
    return f"{run.get('host')} {run.get('pid')} {run.get('started')}"
