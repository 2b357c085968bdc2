import io

import numpy as np
import pytest
from PIL import Image
from scipy.sparse.csgraph import connected_components

from scratchnet.data import Scan, find_groups, make_phantoms, thumbnail
from scratchnet.data.duplicates import components, find_matches
from scratchnet.data.groups import group_scans
from scratchnet.data.perceptual_hash import in_every_pose, perceptual_hashes

IMAGES = make_phantoms(patients=80, slices=1, seed=7).images
THUMBNAILS = np.array([thumbnail(image) for image in IMAGES])


def cropped(image, rng):
    top, bottom, left, right = rng.integers(0, 13, 4)  # up to a tenth of 128
    return image[top : 128 - bottom, left : 128 - right]


def cropped_turned_and_saved_again(image, rng):
    posed = np.rot90(cropped(image, rng)[:, :: rng.choice([1, -1])], rng.integers(4))
    Image.fromarray(posed).resize((150, 110)).save(file := io.BytesIO(), "jpeg", quality=80)
    return np.asarray(Image.open(file))


def padded(image, rng):
    return np.pad(image, [(0, 0), rng.integers(8, 20, 2)])


def cropped_with_a_hot_pixel(image, rng):
    deep = cropped(image, rng).astype(np.uint16)
    deep[40, 5] = 60000
    return deep


@pytest.mark.parametrize(
    "change", [cropped, cropped_turned_and_saved_again, padded, cropped_with_a_hot_pixel]
)
def test_changed_copies_are_found_and_other_patients_are_not(change):
    rng = np.random.default_rng(0)
    copies = np.array([thumbnail(change(image, rng)) for image in IMAGES])
    matches = find_matches(copies, perceptual_hashes(THUMBNAILS[:40]))
    assert np.mean(matches.index[:40] == np.arange(40)) >= 0.95
    assert not matches.found[40:].any()
    original = find_groups(
        np.concatenate([copies, THUMBNAILS]), np.arange(160)
    ).original  # the copy comes first
    assert np.mean(original[80:] == np.arange(80)) >= 0.95
    assert np.array_equal(original[:80], np.arange(80))


def test_posing_a_hash_is_hashing_the_posed_image():
    small = THUMBNAILS[0]
    views = [face[::down, ::across] for face in (small, small.T) for down in (1, -1) for across in (1, -1)]
    expected, posed = perceptual_hashes(np.array(views)), in_every_pose(perceptual_hashes(small[None]))
    np.testing.assert_array_equal(posed.bits, expected.bits)
    np.testing.assert_allclose(posed.windows, expected.windows, atol=1e-3)


def test_slices_of_one_volume_are_no_duplicates_but_those_of_its_copy_are():
    thin = make_phantoms(patients=1, slices=60).images[28:32]
    scans = [Scan(f"{who}/{z}.png", thin[z], patient=who, slice=z) for who in "ab" for z in range(4)]
    groups = group_scans(scans, np.array([thumbnail(scan.image()) for scan in scans]))
    assert groups.original.tolist() == [0, 1, 2, 3] * 2


def test_a_patient_s_unnumbered_slices_are_no_duplicates():
    made = make_phantoms(patients=20)
    assert find_groups([thumbnail(image) for image in made.images], made.patients).duplicates == 0


def test_without_ids_neighbouring_slices_may_match_but_two_patients_never_do():
    made = make_phantoms(patients=20, slices=3, size=64)
    groups = find_groups([thumbnail(image) for image in made.images], [""] * 60)
    assert groups.duplicates <= 2
    np.testing.assert_array_equal(made.patients[groups.original], made.patients)


def test_nothing_to_look_up_or_to_look_in():
    assert not find_matches(THUMBNAILS[:3], perceptual_hashes(THUMBNAILS[:0])).found.any()
    assert len(find_matches(THUMBNAILS[:0], perceptual_hashes(THUMBNAILS)).index) == 0


@pytest.mark.parametrize("share", [0.2, 0.5, 1])
def test_components_are_scipy_s(share):
    rng, rows = np.random.default_rng(0), np.arange(300)
    links = [np.where(rng.random(300) < share, rng.permutation(300), rows) for _ in range(2)]
    graph = np.zeros((300, 300))
    graph[rows, links[0]] = graph[rows, links[1]] = 1
    label = connected_components(graph, directed=False)[1]
    np.testing.assert_array_equal(components(*links), np.unique(label, return_index=True)[1][label])
