"""Review a round: test the emulator that chose it, learn a new one, infer roughly, and propose the next round."""

from dataclasses import dataclass

import numpy as np

from hpcluq.emulator.predictor import EmulatedSeries
from hpcluq.emulator.runs import Runs
from hpcluq.inversion.likelihood.inference import infer
from hpcluq.inversion.rounds.focus import Focus
from hpcluq.inversion.rounds.maths import trust
from hpcluq.inversion.rounds.maths.choice import choose_runs
from hpcluq.inversion.rounds.maths.misfit import close_misfit
from hpcluq.numerics.arrays import Floats, at_most
from hpcluq.numerics.designs import stream

INITIAL_DRAWS = 4096
ANSWER_DRAWS = 2048
CANDIDATES = 300  # of each kind, or twice the batch if that is more
WIDENING = 1.5  # Runs just outside the answer pin its edges down.


@dataclass(frozen=True)
class Trust:
    """What an emulator says of itself at an answer. Errors are RMS shares of the predicted members' spread."""

    error: float
    removable_error: float  # the part that more runs could remove
    variation: float  # of the outputs, between the answer's draws
    lost_share: float  # of the draws, where the emulator can't predict
    lost_movement: float  # of the answer, without those draws
    unexplored_share: float  # of the initial distribution, which might fit one record far better


@dataclass(frozen=True)
class Review:
    """The state of an inversion after a round. Round 0 is the predicted members."""

    thorough: bool  # Whether the answer is the full inference, and not a rough one.
    runs: int  # that are done, in this round and those before
    mean: Floats  # (parameter,), of the answer
    std: Floats  # (parameter,)
    trust: Trust
    tests: int  # This round's runs that the emulator before it placed near the observations.
    test_error: float  # what that emulator's error turned out to be at them; NaN if there were none
    stated_error: float  # what it said that would be
    proposal: Floats  # (run, parameter): the next round, best first; NaN where no new point was left


def review_round(
    focus: Focus, runs: Runs, failed: Floats, round_: int, batch: int, seed: int, thorough: bool = False
) -> Review:
    """`runs` are the `observed_part` of those up to this round, and `failed` are the parameters of the failed ones."""
    predictor = focus.emulate(runs)
    rng = stream(seed, "rounds", str(round_))
    initial = _initial_draws(focus, seed, round_)
    inference = infer(predictor, focus.problem, seed, rough=not thorough)
    draws = inference.parameters if inference else initial  # If nothing can give the observations, look everywhere.
    at_initial = trust.survey(predictor.emulator, focus.misfit(runs), initial)
    tests, test_error, stated_error = _test(focus, runs, round_)

    candidates = max(CANDIDATES, 2 * batch)
    chosen = choose_runs(
        predictor.emulator,
        answer=rng.permutation(draws)[:candidates],
        around=_widened(focus, rng.permutation(draws)[:candidates]),
        promising=initial[np.argsort(at_initial.least_misfit, kind="stable")[:candidates]],
        done=runs.parameters,
        failed=failed,
        count=batch,
    )
    proposal = np.full((batch, draws.shape[1]), np.nan)
    proposal[: len(chosen)] = chosen
    return Review(
        thorough=thorough,
        runs=len(runs),
        mean=draws.mean(axis=0),
        std=draws.std(axis=0),
        trust=_trust(focus, runs, predictor, draws, at_initial),
        tests=tests,
        test_error=test_error,
        stated_error=stated_error,
        proposal=proposal,
    )


def trust_at(focus: Focus, runs: Runs, predictor: EmulatedSeries, draws: Floats, seed: int) -> Trust:
    """For the final answer's draws, shape (draw, parameter)."""
    initial = _initial_draws(focus, seed, int(runs.round.max()))
    return _trust(focus, runs, predictor, draws, trust.survey(predictor.emulator, focus.misfit(runs), initial))


def _trust(focus: Focus, runs: Runs, predictor: EmulatedSeries, draws: Floats, at_initial: trust.Survey) -> Trust:
    draws = draws[at_most(np.arange(len(draws)), ANSWER_DRAWS)]
    at_draws = trust.survey(predictor.emulator, focus.misfit(runs), draws)
    one_record = focus.problem.is_record
    best_misfit = focus.misfits(runs).min() if one_record else np.inf  # Some series is close to almost any run.
    lost_share, lost_movement = trust.lost_influence(draws, at_draws, best_misfit)
    return Trust(
        error=_rms(at_draws.error),
        removable_error=_rms(at_draws.removable_error),
        variation=trust.answer_variation(predictor.emulator, draws),
        lost_share=lost_share,
        lost_movement=lost_movement,
        unexplored_share=trust.unexplored_share(at_draws, at_initial) if one_record else 0.0,
    )


def _test(focus: Focus, runs: Runs, round_: int) -> tuple[int, float, float]:
    """How many of the round's runs the emulator before it expected to fit well, its error there, and its stated error.

    They are picked by what it expected, and not by how they came out, as a run that surprises it is just the test.
    """
    new = runs.take(runs.round == round_)
    if round_ == 0 or not len(new):
        return 0, np.nan, np.nan
    earlier = runs.take(runs.round < round_)
    emulator = focus.emulate(earlier).emulator
    misfit = focus.misfit(earlier)
    expected = trust.survey(emulator, misfit, new.parameters).misfit
    errors, stated = trust.unseen_errors(emulator, new.parameters, focus.as_emulated(new.series), misfit.scale)
    close = (expected <= WIDENING * close_misfit(focus.misfits(earlier))) & np.isfinite(errors)
    if not close.any():
        return 0, np.nan, np.nan
    return int(close.sum()), float(np.median(errors[close])), float(np.median(stated[close]))


def _initial_draws(focus: Focus, seed: int, round_: int) -> Floats:
    rng = stream(seed, "rounds", "initial", str(round_))
    initial = focus.problem.initial
    return initial.parameters(rng.standard_normal((INITIAL_DRAWS, len(initial))))


def _widened(focus: Focus, draws: Floats) -> Floats:
    initial = focus.problem.initial
    scores = initial.scores(draws)
    centre = scores.mean(axis=0)
    return initial.parameters(centre + WIDENING * (scores - centre))


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
