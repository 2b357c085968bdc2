import io

import numpy as np
import pytest
from PIL import Image
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

from scratchnet.data import find_groups, groups, make_phantoms, thumbnail

MADE = make_phantoms(patients=50, slices=3, size=64)
THUMBNAILS = np.stack([thumbnail(image) for image in MADE.images])
UNKNOWN = np.full(len(THUMBNAILS), "")


def test_with_ids_a_group_is_a_patient():
    np.testing.assert_array_equal(find_groups(THUMBNAILS, MADE.patients).names, MADE.patients)


def test_patients_who_share_a_resaved_scan_are_merged():
    saved = io.BytesIO()
    Image.fromarray(MADE.images[0]).save(saved, "JPEG", quality=90)
    thumbnails = THUMBNAILS[:12].copy()
    thumbnails[3], thumbnails[9] = thumbnail(np.array(Image.open(saved))), thumbnails[4]
    found = find_groups(thumbnails, MADE.patients[:12])
    assert found.index.tolist() == [0] * 6 + [1] * 3 + [0] * 3
    assert found.duplicates == 2
    assert found.conflicts(np.repeat([0, 1, 2, 1], 3)) == 1


@pytest.mark.parametrize("ids", [["a", "b", "c", "d"], [""] * 4])
def test_blanks_are_neither_duplicates_nor_pseudo_patients(ids):
    thumbnails = np.zeros((4, 32, 32), np.uint8)
    thumbnails[2:, 5, 5] = 60
    assert find_groups(thumbnails, np.array(ids)).index.tolist() == [0, 1, 2, 3]


def test_pseudo_patients_are_ward_s_clusters_and_mostly_patients():
    found = find_groups(THUMBNAILS, UNKNOWN)
    vectors = THUMBNAILS.reshape(150, -1) - THUMBNAILS.mean(axis=(1, 2))[:, None]
    expected = AgglomerativeClustering(50).fit_predict(vectors / vectors.std(axis=1, keepdims=True))
    assert adjusted_rand_score(expected, found.index) == 1
    assert adjusted_rand_score(MADE.patients, found.index) > 0.6


def test_scans_outside_the_sample_join_their_pseudo_patients(monkeypatch):
    monkeypatch.setattr(groups, "SAMPLE", 110)
    found = find_groups(THUMBNAILS, UNKNOWN)
    assert found.index.max() + 1 == 50
    assert adjusted_rand_score(MADE.patients, found.index) > 0.5


def test_known_ids_are_kept_where_others_are_missing():
    ids = np.where(np.arange(150) < 30, MADE.patients, "")
    np.testing.assert_array_equal(find_groups(THUMBNAILS, ids).names[:30], ids[:30])


@pytest.mark.parametrize(
    "ids", [np.array([0, 0, 1, 1]), ["0", "0", "1", "1"], [0.0, 0.0, np.nan, np.nan], [0, 0, None, None]]
)
def test_ids_of_any_kind_and_patient_0_is_one_patient(ids):
    thumbnails = np.random.default_rng(0).integers(0, 256, (4, 32, 32), np.uint8)
    known = ids[2] in (1, "1")
    assert find_groups(thumbnails, ids).index.tolist() == [0, 0, 1, 1 if known else 2]


@pytest.mark.parametrize(("side", "ids"), [(32, 3), (32, 5), (64, 4)])
def test_every_scan_needs_a_thumbnail_and_an_id(side, ids):
    with pytest.raises(ValueError, match="for each scan"):
        find_groups(np.zeros((4, side, side), np.uint8), ["a"] * ids)


def test_the_tops_of_two_heads_are_no_duplicates():
    tops = np.zeros((2, 32, 32), np.uint8)
    tops[:, 14:18, 14:18] = 200
    assert len(find_groups(tops, ["a", "b"])) == 2
