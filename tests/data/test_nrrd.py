import nrrd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from scratchnet.data import InputError, load_dataset, open_volume, read_image
from tests.scan_files import VIEW_TO_RAS, head, new, write_metaimage, write_nifti

VIEW, LABELS = head()


def write_nrrd(path, voxels, start=(0, 0, 0), **fields):
    """A leading fourth axis lists channels. `start` is where the voxels begin in the grid of VIEW."""
    steps = [[np.nan] * 3] * (voxels.ndim - 3) + VIEW_TO_RAS[:3, :3].T.tolist()
    grid = {"space directions": np.array(steps), "space origin": (VIEW_TO_RAS @ [*start, 1])[:3]}
    nrrd.write(str(new(path)), voxels, {"space": "right-anterior-superior"} | grid | fields)


def segments(*facts):
    keys = "Name", "Layer", "LabelValue"
    return {
        f"Segment{k}_{key}": str(value)
        for k, own in enumerate(facts)
        for key, value in zip(keys, own, strict=False)
    }


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr"])
def test_what_itk_writes_lies_where_nifti_does(tmp_path, name):
    pytest.importorskip("SimpleITK")
    write_metaimage(tmp_path / name, VIEW)  # ITK takes the format from the name
    write_nifti(tmp_path / "a.nii", VIEW, "ASR")
    volume = open_volume(tmp_path / name)
    assert_array_equal(volume.voxels(), VIEW, strict=True)
    assert_allclose(volume.corners(), open_volume(tmp_path / "a.nii").corners(), atol=1e-4)


def test_a_slice_without_a_space_and_a_list_of_channels(tmp_path):
    nrrd.write(str(tmp_path / "flat.nrrd"), VIEW[3].T)
    assert_array_equal(read_image(tmp_path / "flat.nrrd"), VIEW[3])
    write_nrrd(tmp_path / "a.nrrd", np.stack([VIEW, VIEW + 1]))
    assert_array_equal(open_volume(tmp_path / "a.nrrd", channel=1).voxels(), VIEW + 1)
    with pytest.raises(InputError, match="not one 3-D volume"):
        open_volume(tmp_path / "a.nrrd")


def test_a_segmentation_that_slicer_cropped(tmp_path):
    write_nifti(tmp_path / "p1/3 AX FLAIR.nii", VIEW, "ASR")
    labels = np.maximum(LABELS, VIEW > 99)[1:5, 2:, 3:]
    write_nrrd(
        tmp_path / "p1/Segmentation.seg.nrrd", labels, (1, 2, 3), **segments(("Brain", 0, 1), ("Tumor", 0, 4))
    )
    assert_array_equal([scan.mask() for scan in load_dataset(tmp_path, target=None).scans], LABELS > 0)


@pytest.mark.parametrize("facts", [[("tumour", 0, 1), ("brain", 1, 1)], [("tumour",), ("brain",)]])
def test_segments_that_overlap_lie_in_layers(tmp_path, facts):
    write_nrrd(tmp_path / "a.nrrd", VIEW)
    write_nrrd(tmp_path / "a.seg.nrrd", np.uint8([LABELS > 0, VIEW > 99]), **segments(*facts))
    assert_array_equal([scan.mask() for scan in load_dataset(tmp_path, target=None).scans], LABELS > 0)


@pytest.mark.parametrize(
    ("start", "message"), [((0.5, 0, 0), "another grid"), ((3, 0, 0), "reaches outside")]
)
def test_a_segmentation_of_another_image_is_refused(tmp_path, start, message):
    write_nrrd(tmp_path / "a.nrrd", VIEW)
    write_nrrd(tmp_path / "a.seg.nrrd", LABELS, start, **segments(("tumour", 0, 4)))
    with pytest.raises(InputError, match=rf"a\.seg\.nrrd: .*{message}"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-900], "damaged or truncated"),
        (lambda content: content[:-900] + bytes(50) + content[-850:], "damaged or truncated"),
        (lambda content: content.replace(b"sizes: 6 32 28", b"sizes: 4000 4000 4000"), "more than the limit"),
        (lambda content: content.replace(b"sizes: 6 32 28", b"sizes: 2 2 2"), "more voxels than its header"),
        (lambda content: b"", "damaged or truncated"),
    ],
)
def test_refusals(tmp_path, damage, message):
    write_nrrd(path := tmp_path / "a.nrrd", VIEW)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=rf"a\.nrrd: .*{message}"):
        open_volume(path).voxels()
