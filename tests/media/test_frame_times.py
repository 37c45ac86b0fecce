import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectflow.errors import UnusableError
from affectflow.media.frame_times import read_frame_times


@pytest.mark.parametrize(
    "text",
    [
        "frame;time in seconds\n1;0\n2;0.04\n3;0.12\n",
        "\ufeffTime in seconds ;frame\r\n0;1\r\n0,04;2\r\n0,12;3\r\n;\r\n",
        "number,stamp\n1,0\n2,0.04\n3,0.12",
        '"frame"\t"time"\n"1"\t"0"\n"2"\t"0.04"\n\n"3"\t"0.12"\n',
        "1;0\n2;0.04\n3;0.12\n",
        "time in seconds\n0\n0,04\n0,12\n",
        "P16 frame times\n\nframe;time in seconds\n1;0\n2;0.04\n3;0.12\n",
    ],
)
def test_each_layout_gives_the_same_times(tmp_path, text):
    (tmp_path / "P16.csv").write_bytes(text.encode())
    assert read_frame_times(tmp_path / "P16.csv").tolist() == [0, 0.04, 0.12]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "holds no numbers"),
        (b"frame;time\n", "holds no numbers"),
        (b"frame;time\n1;0\n2;40\n3;80\n", "not seconds"),
        (b"frame;time\n1;0.08\n2;0.04\n", "do not rise"),
        (b"frame;time\n1;0\n2;nan\n", "line 3"),
        (b"frame;time\n1;0\n2;\n3;0.08\n", "line 3"),
        ("durée\n0\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_an_invalid_file_raises_with_its_path_and_cause(tmp_path, text, cause):
    (tmp_path / "P16.csv").write_bytes(text)
    with pytest.raises(UnusableError, match=f"P16.csv.*{cause}"):
        read_frame_times(tmp_path / "P16.csv")


@given(st.lists(st.floats(0.01, 0.5), min_size=1), st.sampled_from(";,\t"))
def test_times_round_trip(tmp_path_factory, steps, separator):
    times = np.cumsum(steps).tolist()
    path = tmp_path_factory.getbasetemp() / "times.csv"
    rows = [("frame", "time"), *enumerate(times)]
    path.write_text("".join(f"{frame}{separator}{time}\n" for frame, time in rows))
    assert read_frame_times(path).tolist() == times
