"""End the programs that a Python member started and left running."""

import os
import uuid
from contextlib import suppress

MARK = "HPCLUQ_STARTED_BY"  # The programs inherit it, so they are found even after their parents have ended.


class Children:
    """Made just before a member starts its first program."""

    def __init__(self) -> None:
        import psutil

        self.earlier = set(psutil.pids())
        self.token = uuid.uuid4().hex
        os.environ[MARK] = self.token

    def end(self) -> None:
        import psutil

        os.environ.pop(MARK, None)
        for pid in set(psutil.pids()) - self.earlier:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if process.environ().get(MARK) == self.token:
                    process.kill()
