"""Which stages a study needs, in what order. Building a plan checks all that can be checked before work starts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from hpcluq.models.costs import DesignSection
from hpcluq.models.program import Program
from hpcluq.numerics.events import holds
from hpcluq.stages.coverage import check_coverage
from hpcluq.stages.design import rank_experiments, sample_costs, simulate_campaigns
from hpcluq.stages.dynamics import DynamicsSection, classify, learn_dynamics
from hpcluq.stages.ensemble import Ensemble
from hpcluq.stages.filter import FilterSection, run_filter
from hpcluq.stages.inversion import invert
from hpcluq.stages.job import Job
from hpcluq.stages.likelihood import learn_frame, project
from hpcluq.stages.matrices import PASSES, fit_members, kalman_pass
from hpcluq.stages.movie import TransferSection, store_movie
from hpcluq.stages.prior import check_prior, choose_prior
from hpcluq.stages.qoi import QoiSection, learn_qoi, transform
from hpcluq.stages.ratio import compute_ratio
from hpcluq.stages.summary import summarise
from hpcluq.stages.transfer import analyse_members, summarise_transfer
from hpcluq.study.ensembles import build_ensemble
from hpcluq.study.movies import load_movie
from hpcluq.study.schema import Study
from hpcluq.study.selection import select

Steps = dict[str, Callable[[Job], None]]


@dataclass(frozen=True)
class Plan:
    study: Study
    ensembles: list[Ensemble]
    steps: Steps  # by the name of the group that each writes
    filter: FilterSection | None

    @property
    def threads(self) -> bool:
        """Whether threads will do as workers."""
        return all(part.releases_gil for part in (self.study.model, self.study.design) if part)

    @property
    def ranks(self) -> int:
        """How many cores a member takes."""
        return self.study.model.ranks if isinstance(self.study.model, Program) else 1

    @property
    def launch(self) -> str:
        return self.study.model.launch if isinstance(self.study.model, Program) else "worker"


def plan_study(study: Study) -> Plan:
    """A section asks for its stage and all those before it. With none, the study is a plain ensemble."""
    ensembles = []
    if study.predicted:
        ensembles.append(build_ensemble(study, "predicted", study.predicted, list(study.parameters)))
    if study.observed:
        ensembles.append(build_ensemble(study, "observed", study.observed, ensembles[0].names))
    steps: Steps = {ensemble.name: ensemble.fill for ensemble in ensembles}

    section = None
    if study.filter or study.dynamics or study.qoi or study.inversion:
        section = study.filter or FilterSection()
        if not isinstance(study.model, Program):  # Only running a program shows its times and channels.
            select(section, ensembles)
        steps |= {f"filter/{one.name}": partial(_filter, section, ensembles, i) for i, one in enumerate(ensembles)}
    # The likelihood needs neither clusters nor QoI, so with it they are learned only if the study asks.
    by_ratio = study.inversion and study.inversion.method == "ratio"
    if study.dynamics or study.qoi or by_ratio:
        observations = ensembles[1].members if study.observed else None
        dynamics = study.dynamics or DynamicsSection(method="none", clusters=1)
        steps["dynamics"] = partial(learn_dynamics, section=dynamics, observations=observations)
        steps |= {f"dynamics/{one.name}": partial(classify, ensemble=one.name) for one in ensembles}
    if study.qoi or by_ratio:
        steps["qoi"] = partial(learn_qoi, section=study.qoi or QoiSection())
        steps |= {f"qoi/{one.name}": partial(transform, ensemble=one.name) for one in ensembles}
    if (inversion := study.inversion) and study.observed:
        for event in inversion.events.values():
            holds(event, dict(zip(ensembles[0].names, ensembles[0].parameters[:1].T, strict=True)))
        steps["coverage"] = check_coverage
        if by_ratio:
            steps["ratio"] = partial(compute_ratio, keep=inversion.keep)
        else:
            steps["likelihood"] = partial(learn_frame, noise=study.observed.noise)
            steps |= {f"likelihood/{one.name}": partial(project, ensemble=one.name) for one in ensembles}
        steps["inversion"] = partial(invert, section=inversion)
        steps["summary"] = partial(summarise, initial=study.parameters, events=inversion.events)
    steps |= _design_steps(study.design) if study.design else {}
    steps |= _transfer_steps(study.transfer) if study.transfer else {}
    return Plan(study, ensembles, steps, section)


def _design_steps(section: DesignSection) -> Steps:
    given: dict[str, Any] = {"section": section, "system": section.system()}
    steps: Steps = {"costs": partial(sample_costs, **given), "design": partial(rank_experiments, **given)}
    return steps | ({"campaign": partial(simulate_campaigns, **given)} if section.campaign else {})


def _transfer_steps(section: TransferSection) -> Steps:
    movie = load_movie(section)
    check_prior(section, movie)
    given: dict[str, Any] = {"section": section, "movie": movie}
    passes = range(PASSES + 1) if "kalman" in section.method else ()
    return {
        "movie": partial(store_movie, movie=movie),
        "prior": partial(choose_prior, **given),
        **{f"kalman/{step}": partial(kalman_pass, **given, step=step) for step in passes},
        "matrices": partial(fit_members, **given),
        "transport": partial(analyse_members, **given),
        "transfer": partial(summarise_transfer, section=section),
    }


def _filter(section: FilterSection, planned: list[Ensemble], index: int, job: Job) -> None:
    ensembles = [one.resolved(job.store) for one in planned]
    run_filter(job, ensembles[index], section, select(section, ensembles)[index])
