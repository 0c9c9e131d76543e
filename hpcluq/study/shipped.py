"""The studies that come with the package. NAME.toml's other files are NAME.*, and any that it names."""

import re
import shutil
from pathlib import Path

from hpcluq.errors import InputError, suggest

CONFIGS = Path(__file__).parents[1] / "configs"


def list_studies() -> list[str]:
    """A line for each: its name, and the first sentence of its opening comment."""
    lines = []
    for path in sorted(CONFIGS.glob("*.toml")):
        comment = path.read_text("utf-8").removeprefix("# ")
        sentence = re.split(r"(?<=[.?])\s", comment)[0]
        lines.append(f"{path.stem:16}{sentence}")
    return lines


def copy_study(name: str, folder: Path) -> list[Path]:
    """Copy a study's files, and return the copies, the study first. No file of the user's is overwritten."""
    studies = {path.stem: path for path in sorted(CONFIGS.glob("*.toml"))}
    study = studies.get(name.lower().removesuffix(".toml"))
    if study is None:
        raise InputError(f"There is no shipped study '{name}'. {suggest(name, studies)}")
    sources = [study, *_other_files(study)]
    for source in sources:
        copy = folder / source.name
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise InputError(f"{copy} exists already. Move it, or work in another folder.")
    try:
        return [Path(shutil.copyfile(source, folder / source.name)) for source in sources]
    except OSError as error:
        raise InputError(f"Can't copy the study to {folder.absolute()}: {error}") from None


def _other_files(study: Path) -> list[Path]:
    text = study.read_text("utf-8")
    others = [path for path in sorted(CONFIGS.iterdir()) if path != study]
    return [path for path in others if path.name.startswith(f"{study.stem}.") or f'"{path.name}"' in text]
