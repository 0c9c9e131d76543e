import shutil
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcluq import InputError
from hpcluq.models.programs.templates import check_template, names_in, pieces, render


@given(st.floats(allow_nan=False, allow_infinity=False), st.booleans())
def test_a_real_has_a_point_and_reads_back_exactly(number, shell):
    text = render("{{ k }}", {"k": number}, shell)
    assert "." in text
    assert float(text) == number


def test_whole_numbers_and_formats_of_the_users_own_are_left_alone():
    assert render("{{ n }} {{ '%9.2E' % k }} {{ k / 2 }}", {"n": 2**53 + 1, "k": 2e-5}) == (
        "9007199254740993  2.00E-05 1.0e-05"
    )


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_fortran_reads_them_back_in_any_format(tmp_path, write):
    source = """\
        character(80) :: line
        real(8) :: free, narrow, fixed, wide
        do
          read(*, '(A)', end=9) line
          read(line, *) free
          read(line, '(E10.3)') narrow
          read(line, '(F12.4)') fixed
          read(line, '(D40.16)') wide
          write(*, '(4ES26.17E3)') free, narrow, fixed, wide
        end do
        9 end
        """
    subprocess.run(["gfortran", write("echo.f90", source), "-o", tmp_path / "echo"], check=True)
    numbers = np.array([1e-5, 2.5e-5, -3e-20, 40.0, 1e22, 1 / 3, 1e-4 / 3])
    lines = "".join(render("{{ k }}\n", {"k": number}) for number in numbers)
    printed = subprocess.run([tmp_path / "echo"], input=lines, capture_output=True, text=True, check=True).stdout
    read = np.loadtxt(printed.splitlines())
    assert read[:, 0].tolist() == read[:, 3].tolist() == numbers.tolist()
    assert read[:5, 1].tolist() == read[:5, 2].tolist() == numbers[:5].tolist()
    np.testing.assert_allclose(read[:, 1:3].T, [numbers, numbers], rtol=1e-3)  # A narrow field drops only last digits.


def test_the_shells_length_syntax_is_not_a_comment():
    script = "echo ${#a[@]} {{ k }}\necho $#{# a comment #}\n{% raw %}${#b}{% endraw %}"
    assert names_in(script) == {"k"}
    assert render(script, {"k": 2}, shell=True) == "echo ${#a[@]} 2\necho $#\n${#b}"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("f() {# no newline", "'{#' opens a Jinja comment"),
        ("printf '{%d}' 1", "'{%' opens a Jinja statement"),
        ("awk '{{print $1}}'", "'{{' opens a Jinja expression"),
    ],
)
def test_other_clashes_are_explained(line, message):
    with pytest.raises(InputError, match=r"line 2.*raw") as caught:
        check_template("The script", f"set -e\n{line}\n", {})
    assert message in str(caught.value)


def test_pieces_leave_out_comments():
    assert pieces("a {# why #}b${#c}{{ k }}{{ j }}{% if k %}x{% endif %}") == [
        ("a b${#c}", False),
        ("{{ k }}", True),
        ("{{ j }}", True),
        ("{% if k %}", True),
        ("x", False),
        ("{% endif %}", True),
    ]
