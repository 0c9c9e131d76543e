"""Small studies that run in the test's own process, one task at a time, and log what they run."""

from concurrent.futures import Executor, Future
from pathlib import Path

from hpcluq.engine.job import Observer
from hpcluq.ensemble.members import Members
from hpcluq.store.store import Store
from hpcluq.study.driver import Options, execute
from hpcluq.study.load import load_study
from hpcluq.study.plan import plan_study


class InTurn(Executor):
    """Runs each task as it is submitted."""

    def __init__(self):
        self.submitted = []

    def submit(self, function, /, *arguments):
        self.submitted.append(getattr(function.function, "__name__", ""))
        future = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


class Bench:
    """A folder for a study's files. Its members log a line each to `log`."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.out = self.folder / "out"
        self.log = self.folder / "log"
        self.said = []
        self.executor = InTurn()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def run(self, study, out=None, **flags):
        """The predicted members."""
        self.said.clear()
        options = Options(out or self.out, self.executor, **flags)
        store = execute(plan_study(load_study(study)), options, Observer(say=self.said.append))
        return Members(store["predicted"])

    def ran(self):
        """The lines that have been logged since the last call."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        self.log.unlink(missing_ok=True)
        return lines

    def program(self, script, rows=(1.5, 2.5, 3.5), **model):
        """A study of a script over a table of k. The script logs its member, and `out.txt` is read."""
        path = self.write("run.j2", f"echo {{{{ member }}}} >> {self.log}\n{script}\n")
        model = {"kind": "external", "script": path, "output": {"file": "out.txt"}, **model}
        return {"model": model, "predicted": {"table": self.table(k=rows)}}

    def function(self, body, rows=(1.5, 2.5, 3.5), arguments="k", **model):
        """A study of f(times, k), which logs k, and has this line as its body."""
        head = f"import os, time\ndef f(times, {arguments}):\n    print(k, file=open({str(self.log)!r}, 'a'))\n"
        path = self.write("model.py", f"{head}    {body}\n")
        model = {"kind": "function", "function": f"{path}:f", "times": [1.0], **model}
        return {"model": model, "predicted": {"table": self.table(k=rows)}}

    def table(self, **columns):
        rows = [",".join(map(repr, row)) for row in zip(*columns.values(), strict=True)]
        return self.write("table.csv", "\n".join([",".join(columns), *rows]))


def stored(out):
    """The predicted members that are done."""
    return Members(Store(Path(out))["predicted"]).done()
