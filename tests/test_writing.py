import errno

import pytest

from scratchnet.writing import write_files


def test_an_interrupted_write_changes_no_file(tmp_path):
    def interrupted(file):
        file.write(b"half")
        raise KeyboardInterrupt

    write_files(tmp_path, {"a": "old", "b": "old"})
    with pytest.raises(KeyboardInterrupt):
        write_files(tmp_path, {"a": "new", "b": interrupted})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "No space left on device"), OSError("9 requested and 0 written")]
)
def test_a_full_disk_names_the_file(tmp_path, error):
    def fill(file):
        raise error

    with pytest.raises(OSError, match=r"mask\.png") as raised:
        write_files(tmp_path, {"table.csv": "whole", "masks/mask.png": fill})
    assert raised.value.errno == error.errno
    assert not [*tmp_path.iterdir()]


def test_an_error_names_the_file_and_never_its_draft(tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(OSError, match=r"report\.html") as raised:
        write_files(tmp_path, {"report.html": "text"})
    assert ".draft" not in str(raised.value)


def test_an_error_of_another_file_keeps_its_name(tmp_path):
    with pytest.raises(FileNotFoundError, match="source"):
        write_files(tmp_path, {"copy": lambda file: file.write((tmp_path / "source").read_bytes())})
