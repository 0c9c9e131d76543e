"""What the manual says, in a form that tests can hold against the product."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from conftest import ROOT

from hpcluq.report.export import exported_groups
from hpcluq.store.store import Store

WORD = re.compile(r"[A-Za-z_]\w*")


@dataclass(frozen=True)
class Page:
    name: str

    @property
    def text(self):
        return (ROOT / "docs" / self.name).read_text()

    @property
    def code(self):
        """Every word in a snippet or in backticks."""
        return set(WORD.findall(" ".join(re.findall(r"```.*?```|`[^`]+`", self.text, re.S))))

    def rows(self, heading):
        """The rows of the tables whose first heading starts so. Each is a dict by heading, with that one as ""."""
        for table in re.findall(rf"^\| {heading}.*\n(?:\|.*\n)+", self.text, re.M):
            header, _, *rows = (re.split(r" ?(?<!\\)\| ?", line)[1:-1] for line in table.splitlines())
            yield from (dict(zip(["", *header[1:]], row, strict=True)) for row in rows)


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def stored_variables():
    """The variables of each group, by a pattern for its name."""
    variables = {}
    for row in Page("store.md").rows("Group"):
        names = {name.partition("(")[0].replace("NAME", "*") for name in quoted(row["Variables"])}
        for group in quoted(row[""]):
            pattern = re.sub(r"(?<=/)(NAME|N)?$", "*", group)
            for name in ("predicted", "observed") if "*" in group else [""]:
                variables.setdefault(pattern.replace("*", name) if name else pattern, set()).update(names)
    return variables


def assert_store_is_documented(out):
    """Every group is, and so is every variable that an export shows. The others are working data."""
    store = Store.open(out)
    documented = stored_variables()
    exported = exported_groups(store, series=True)
    lacking = []
    for group in store.stages():
        rows = [names for pattern, names in documented.items() if fnmatchcase(group, pattern)]
        assert rows, f"docs/store.md lacks the group {group}"
        for variable in exported.get(group, ()):
            name = re.sub(r"_(lower|upper)$", "", variable)
            if not any(fnmatchcase(name, pattern) for pattern in set().union(*rows) - {"*"}):
                lacking.append(f"{group}/{variable}")
    assert not lacking, f"docs/store.md lacks {lacking}"
