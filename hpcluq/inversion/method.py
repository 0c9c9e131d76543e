"""What a method of inversion is. methods.py lists them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from hpcluq.analysis import Cost, Inputs, Results
from hpcluq.display.chart import Chart
from hpcluq.display.table import Table
from hpcluq.engine.job import Job
from hpcluq.engine.stage import Step
from hpcluq.inversion.estimate import Estimate
from hpcluq.inversion.section import InversionSections


@dataclass(frozen=True)
class Method:
    """One way to invert.

    `stages` yields the steps that fill the method's own groups, and raises InputError for whatever can be refused
    before work starts. `estimate` then reads those groups, and must be cheap and repeatable. From its answer come the
    groups that all methods share: `inversion`, `updated` and `summary`.

    `tables` and `charts` are asked once the summary is finished, whether or not the estimate was withheld. A store
    from an earlier release may lack what they would show.
    """

    name: str
    stages: Callable[[InversionSections, Inputs], Iterator[Step]]
    estimate: Callable[[Job, InversionSections, Inputs], Estimate]
    keys: tuple[str, ...] = ()  # The keys of [inversion] that only this method reads.
    cost: Callable[[InversionSections, Inputs], Cost] = lambda sections, inputs: Cost()
    tables: Callable[[Results], Iterable[Table]] = lambda results: ()
    charts: Callable[[Results], Iterable[Chart]] = lambda results: ()
    exports: tuple[str, ...] = ()  # groups of the store
