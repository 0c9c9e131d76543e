"""The studies that come with the package. NAME.toml's other files are those named NAME.* beside it."""

import shutil
from pathlib import Path

from hpcluq.errors import InputError, suggest

CONFIGS = Path(__file__).parents[1] / "configs"


def copy_study(name: str, folder: Path) -> list[Path]:
    """Copy a study's files, and return the copies, the study first. No file of the user's is overwritten."""
    studies = {path.stem: path for path in sorted(CONFIGS.glob("*.toml"))}
    study = studies.get(name.lower().removesuffix(".toml"))
    if study is None:
        raise InputError(f"There is no shipped study '{name}'. {suggest(name, studies)}")
    sources = [study, *(path for path in sorted(CONFIGS.glob(f"{study.stem}.*")) if path != study)]
    for source in sources:
        copy = folder / source.name
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise InputError(f"{copy} exists already. Move it, or work in another folder.")
    try:
        return [Path(shutil.copyfile(source, folder / source.name)) for source in sources]
    except OSError as error:
        raise InputError(f"Can't copy the study to {folder.absolute()}: {error}") from None
