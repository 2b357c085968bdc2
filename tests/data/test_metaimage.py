import pytest
from numpy.testing import assert_array_equal

from scratchnet.data import InputError, find_scans, open_volume
from tests.scan_files import head

SimpleITK = pytest.importorskip("SimpleITK")
VIEW = head()[0]


def write(path, compressed):
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(VIEW), str(path), compressed)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("name", ["a.mha", "a.mhd"])
def test_a_file_that_is_cut_anywhere_gets_our_message_alone(tmp_path, capfd, name, compressed):
    write(tmp_path / name, compressed)
    assert_array_equal(open_volume(tmp_path / name).voxels(), VIEW)
    data = max(tmp_path.iterdir())  # the .raw file, if there is one
    whole = data.read_bytes()
    for end in (-1, len(whole) // 2, 50, 0):
        data.write_bytes(whole[:end])
        with pytest.raises(InputError, match=rf"{name}: damaged or truncated"):
            open_volume(tmp_path / name).voxels()
    assert capfd.readouterr().err == ""


def test_damaged_voxels_are_noticed(tmp_path):
    write(path := tmp_path / "a.mha", compressed=True)
    whole = path.read_bytes()
    path.write_bytes(whole[:1000] + bytes(100) + whole[1100:])
    with pytest.raises(InputError, match="damaged or truncated"):
        open_volume(path).voxels()


def test_a_header_without_a_voxel_size_gives_no_spacing(tmp_path):
    write(path := tmp_path / "a.mhd", compressed=False)
    assert find_scans([path]).scans[0].spacing == (1, 1)
    path.write_text(path.read_text().replace("ElementSpacing = 1 1 1\n", ""))
    assert find_scans([path]).scans[0].spacing is None
