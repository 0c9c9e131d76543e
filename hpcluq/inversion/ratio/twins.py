"""Twin observations: members' series, observed as the real ones were. Their parameters are known."""

import numpy as np

from hpcluq.analysis import Results
from hpcluq.inversion.ratio.dynamics import labels_of
from hpcluq.inversion.ratio.filter import Splines, stored_selection
from hpcluq.inversion.ratio.maths.unfiltered import at_times
from hpcluq.inversion.ratio.qoi import map_records, quantities_of
from hpcluq.inversion.ratio.survey import Survey, affordable_rows, predicted_series
from hpcluq.numerics.arrays import Floats, Ints, Mask, blocks


def twin_quantities(results: Results, members: Ints, used: Mask, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """The clusters (member,) and the QoI (member, component) of these members' twins.

    A twin has the observed times, the gaps of some observation, and noise like that which the `used` ones show.
    """
    store = results.store
    survey = Survey.of(results, used)
    noise = survey.noise(max(1, *(record.count for record in map_records(store))))
    splines = Splines.stored(store)
    window = stored_selection(store, results.observed).window
    filtered = []
    for rows in blocks(len(members), affordable_rows(results)):
        series = at_times(*predicted_series(results, members[rows]), survey.times)
        series = series + noise.draw(series.shape, rng)
        series[np.isnan(survey.observed)[rng.integers(len(survey.observed), size=len(series))]] = np.nan
        filtered.append(splines.fit(survey.times, series, window).values)
    values = np.concatenate(filtered)
    labels = labels_of(store, values)
    return labels, quantities_of(store, values, labels)
