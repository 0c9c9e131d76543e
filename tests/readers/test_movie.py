import pytest

from hpcluq import InputError
from hpcluq.readers.movie import read_movies


@pytest.mark.parametrize(
    ("tables", "frames"),
    [
        (["state 10,frame,state 9,State 11\n2,0,1,3"], [[1, 2, 3]]),
        (["frame,8652587,8651370,8654467\n0,1,2,3"], [[1, 2, 3]]),
        (["frame,north 2,south 1,east 3\n0,1,2,3"], [[1, 2, 3]]),
        (["frame,lung,gut,blood\n0,1,2,3", "Blood,frame,lung,gut\n6,0,4,5"], [[1, 2, 3], [4, 5, 6]]),
        (["frame,a,b,c\n0,1,2,3", "frame,z,y,x\n0,4,5,6"], [[1, 2, 3], [4, 5, 6]]),
        (["1,2,3", "4,5,6"], [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_states_are_ordered_by_their_names_where_those_tell(write, tables, frames):
    paths = [write(f"{place}.csv", table) for place, table in enumerate(tables)]
    releases = read_movies(paths, None, states=False)
    assert [frame.ravel().tolist() for release in releases for frame in release] == frames


def test_a_row_with_no_release_is_refused(write):
    merged = write("merged.csv", "release,frame,a,b\n1,0,9,1\n,1,7,3\n,2,6,4")
    with pytest.raises(InputError, match=r"line 3.*merged cell"):
        list(read_movies([merged], None, states=False))
