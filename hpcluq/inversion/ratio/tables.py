"""The density ratio's diagnostics, as tables."""

from hpcluq.display.table import Table
from hpcluq.inversion.ratio.dynamics import stored_trials
from hpcluq.inversion.ratio.qoi import map_records
from hpcluq.inversion.tables import sample_size
from hpcluq.store.store import Store


def clusters(store: Store) -> Table:
    observations = store["inversion"].read("observations")
    mean_ratio = store["inversion"].read("mean_ratio")
    rows = []
    for label, record in enumerate(map_records(store)):
        row = [str(label), f"{record.members:,}", f"{observations[label]:,}"]
        if record.count:
            row += [f"{record.count} {record.kernel.name}", f"{record.explained:.1%}"]
        else:
            row += ["0", ""]
        row.append(f"{mean_ratio[label]:.2f}" if observations[label] else "")
        rows.append(row)
    note = f"A mean ratio near 1 is consistent. {sample_size(store)}"
    return Table("Diagnostics", ["cluster", "predicted", "observed", "QoI", "variance", "mean ratio"], rows, note)


def classifiers(store: Store) -> Table:
    rows = [
        [trial.kernel, f"{trial.mistakes / trial.tested:.2%}", f"{trial.tested:,}", _mark(trial.chosen)]
        for trial in stored_trials(store)
    ]
    note = "Cross-validation of a proposal stops once it has made as many mistakes as the first made in all."
    return Table("Classifiers", ["SVM kernel", "misclassified", "members tested", ""], rows, note)


def kernels(store: Store) -> Table:
    rows = []
    for label, record in enumerate(map_records(store)):
        for rival in record.candidates:
            scores = [f"{rival.explained:.2%}", f"{rival.information:.2f}"]
            rows.append([str(label), rival.kernel, str(rival.count), *scores, _mark(rival.chosen)])
    note = "Information is the share of the parameters' variance that a density estimate on these QoI can resolve."
    return Table("Kernels", ["cluster", "kernel", "QoI", "variance", "information", ""], rows, note)


def _mark(chosen: bool) -> str:
    return "chosen" if chosen else ""
