import numpy as np
from conftest import run

from hpcluq.analysis import Results
from hpcluq.report.members import member_charts
from hpcluq.store.store import Store


def test_sparse_observations_show_on_their_own_channels(tmp_path, write):
    study = {
        "predicted": {
            "file": write("runs.csv", "run,time,prey,predator\na,0,1,2\na,3,3,4"),
            "table": write("k.csv", "k\n0.5"),
        },
        "observed": {"file": write("seen.csv", "site,time,Predator (n),prey\nx,0,5,\nx,2,6,9\ny,1,7,\ny,3,,8")},
    }
    run(study, tmp_path / "out")
    (chart,) = member_charts(Results.of(Store(tmp_path / "out")))
    points = {axes.get_title(): axes.lines[-1].get_xydata() for axes in chart.figure.axes}
    np.testing.assert_array_equal(points["prey"], [[2, 9], [3, 8]])
    np.testing.assert_array_equal(points["predator"], [[0, 5], [2, 6], [1, 7]])
