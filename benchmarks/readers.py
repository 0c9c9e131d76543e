"""The time to read a long table of a million rows, beside the time that pandas takes to read and pivot it."""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from hpcluq.readers.series import read_series

SUBJECTS = 2000
TIMES = 500
REPEATS = 3


def tables() -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(SUBJECTS), TIMES)
    plain = pd.DataFrame(
        {
            "subject": np.char.add("s", subject.astype(str)),
            "time": np.tile(np.linspace(0, 7, TIMES), SUBJECTS),
            "level": rng.normal(size=SUBJECTS * TIMES),
        }
    )
    dates = pd.date_range("2021-06-01", periods=TIMES, freq="6min").astype(str)
    return {
        "named subjects, 17 digits": plain,
        "numbered subjects, 4 decimals": plain.assign(subject=subject).round(4),
        "dates, and a tenth gaps": plain.assign(
            time=np.tile(dates, SUBJECTS), level=plain.level.where(plain.level < 1.28)
        ),
        "rows shuffled": plain.sample(frac=1, random_state=0),
    }


def with_pandas(path: Path, dated: bool) -> None:
    pd.read_csv(path, parse_dates=["time"] if dated else None).pivot(index="subject", columns="time", values="level")


def cpu_seconds(read: Callable[[], object]) -> float:
    start = time.process_time()
    read()
    return time.process_time() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "long.csv"
        for name, table in tables().items():
            table.to_csv(path, index=False)
            readers = partial(read_series, path), partial(with_pandas, path, "dates" in name)
            ours, theirs = np.min([[cpu_seconds(read) for read in readers] for _ in range(REPEATS)], axis=0)
            print(f"{name}: {ours:.2f} s, pandas {theirs:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
