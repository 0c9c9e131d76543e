import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcluq.models.programs.comments import essence_of_input, essence_of_script

PYTHON = "#!/usr/bin/env python3\n"


@pytest.mark.parametrize(
    ("plain", "commented"),
    [
        ("run {{ k }}\n", "# it's a note\n\nrun {{ k }}  # on {{ k }}\n{# and Jinja's #}"),
        ('cd "$(dirname "$0")"\nrun', 'cd "$(dirname "$0")" # here\nrun\n# the end'),
        ("cat <<E\n# data\nE\nrun\n", "cat <<E # a note\n# data\nE\n# another\nrun\n"),
        ("echo $((1 << 2))\nrun", "echo $((1 << 2))\n# note\nrun"),
        ("{% if k > 1 %}\nrun '{{ \"'\" }}'\n{% endif %}", "{% if k > 1 %}\n# a\nrun '{{ \"'\" }}' # b\n{% endif %}"),
        (f"{PYTHON}print({{{{ k }}}})", f'{PYTHON}"""Words."""\nprint({{{{ k }}}})  # a note'),
    ],
)
def test_comments_do_not_count(plain, commented):
    assert essence_of_script(plain) == essence_of_script(commented)


@pytest.mark.parametrize(
    "script",
    [
        "#!/bin/shWORD\nrun",
        "echo '\n# WORD\n'",
        'echo "$(printf "a\n# WORD\n")"',
        "echo a#WORD ${x/ #WORD/y}",
        "echo ${x/ #WORD/y}",
        "echo \\ #WORD",
        "cat <<-'E' > f\n# WORD\n\tE",
        "cat <<A <<B\nA\n# WORD\nB",
        "cat <<{{ end }}\nE\n# WORD",
        "# {% set k = 'WORD' %}\nrun {{ k }}",
        "grep '^# ' $0\n# WORD",
        "#!/usr/bin/awk -f\n# WORD",
        f"{PYTHON}print('''\n# WORD\n''')",
    ],
)
def test_what_only_looks_like_a_comment_counts(script):
    assert essence_of_script(script) != essence_of_script(script.replace("WORD", "OTHER"))


def test_an_input_loses_only_jinjas_comments():
    assert essence_of_input("a {# b #}{{ k }} # c\n") == "a {{ k }} # c\n"


FRAGMENTS = [
    "echo ",
    "a",
    " ",
    "\n",
    "#",
    " # b",
    "'",
    '"',
    "\\",
    "$(echo ",
    ")",
    "${u:-",
    "}",
    ";",
    "cat <<E\n",
    "\nE\n",
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=14))
def test_the_shell_does_the_same_without_the_comments(fragments):
    script = "echo " + "".join(fragments) + "\n"
    before, after = (
        subprocess.run(["sh", "-c", text], capture_output=True) for text in (script, essence_of_script(script))
    )
    assert before.returncode or before.stdout == after.stdout
