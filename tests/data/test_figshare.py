import hashlib
import shutil
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.io import savemat

from scratchnet.data import InputError, find_scans, load_dataset, read_image, read_mask
from scratchnet.data.formats import matlab
from scratchnet.data.layouts import published
from tests.scan_files import head, write_figshare, write_mat

h5py = pytest.importorskip("h5py")
VIEW, LABELS = head()
FILES = {1: (1, "100360"), 2: (2, "MR048294"), 10: (2, "MR048294B"), 11: (3, "97461")}
FACTS = [("meningioma", "100360", "1"), ("glioma", "MR048294", "2"), ("glioma", "MR048294", "5")]
FACTS += [("pituitary", "97461", "1")]
ZIPS = {"brainTumorDataPublic_1-2.zip": (1, 2), "brainTumorDataPublic_10-11.zip": (10, 11)}


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    root = tmp_path_factory.mktemp("forms")
    for number, (label, patient) in FILES.items():
        write_figshare(root / f"loose/{number}.mat", VIEW[3] + number, LABELS[3], label, patient)
    for folder in ("loose", "zipped"):
        write_mat(root / folder / "cvind.mat", {"cvind": np.arange(11.0)[:, None] % 5 + 1})
    for name, numbers in ZIPS.items():
        with zipfile.ZipFile(root / "zipped" / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for number in numbers:
                archive.write(root / f"loose/{number}.mat", f"{number}.mat")
    shutil.make_archive(root / "1512427", "zip", root / "zipped")
    shutil.copytree(root / "zipped", root / "both")
    shutil.copytree(root / "loose", root / "both/data")
    return root


def check(dataset):
    assert dataset.modality == "t1ce"
    assert [(scan.label, scan.patient, scan.fold) for scan in dataset.scans] == FACTS
    assert_array_equal([scan.image() for scan in dataset.scans], [VIEW[3] + number for number in FILES])
    assert_array_equal(dataset.scans[0].mask(), LABELS[3] > 0, strict=True)


@pytest.mark.parametrize("form", ["loose", "zipped", "both", "1512427.zip"])
def test_every_form_of_the_download(forms, form):
    check(load_dataset(forms / form))
    assert [scan.label for scan in find_scans([forms / form]).scans] == [""] * 4


def test_one_file_in_either_version(forms, tmp_path):
    fields = {"image": VIEW[3] + 2, "tumorMask": LABELS[3], "label": 2.0, "PID": "MR1B"}
    savemat(tmp_path / "2.mat", {"cjdata": fields}, do_compression=True)
    for path in (forms / "loose/2.mat", tmp_path / "2.mat"):
        assert_array_equal(read_image(path), VIEW[3] + 2, strict=True)
        assert_array_equal(read_mask(path), LABELS[3] > 0, strict=True)
    assert load_dataset(tmp_path).patients.tolist() == ["MR1"]


def test_slices_of_another_size_keep_their_pixels(tmp_path):
    images = [VIEW[3], VIEW[3, ::2, ::2]]
    for number, image in enumerate(images, start=1):
        write_figshare(tmp_path / f"{number}.mat", image, np.uint8(image > 0), number, f"p{number}")
    for scan, image in zip(load_dataset(tmp_path).scans, images, strict=True):
        assert_array_equal(scan.image(), image)
        assert_array_equal(scan.mask(), image > 0)


def test_a_renamed_file_is_found_among_images_and_strays(forms, tmp_path):
    shutil.copy(forms / "loose/1.mat", tmp_path / "renamed.MAT")
    for name in ("a.png", "results.mat", "old.zip"):
        (tmp_path / name).touch()
    assert [scan.file for scan in find_scans([tmp_path]).scans] == ["a.png", "renamed.MAT"]


def huge(path):
    write_figshare(path, VIEW[3], LABELS[3], 1, "1")
    with h5py.File(path, "r+") as file:
        del file["cjdata/image"]
        file.create_dataset("cjdata/image", (10**5, 10**5), "i2", chunks=True)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (huge, "unpacks to more than the limit"),
        (lambda path: path.write_text("Not found"), "damaged or truncated"),
        (lambda path: write_mat(path, {"x": 1.0}), "holds no cjdata"),
        (lambda path: write_figshare(path, VIEW[3], LABELS[3], 4, "1"), "cjdata.label is not 1, 2 or 3"),
        (lambda path: write_figshare(path, VIEW, LABELS[3], 1, "1"), "cjdata.image is no 2-D array"),
    ],
)
def test_refusals(tmp_path, write, message):
    write(tmp_path / "1.mat")
    with pytest.raises(InputError, match=rf"1\.mat: {message}"):
        load_dataset(tmp_path).scans[0].image()


def test_what_unpacks_past_the_limit_is_refused(forms, tmp_path, monkeypatch):
    monkeypatch.setattr(matlab, "MAX_BYTES", 3000)
    savemat(tmp_path / "1.mat", {"cjdata": {"image": np.zeros((99, 99))}}, do_compression=True)
    for folder in (forms / "zipped", tmp_path):
        with pytest.raises(InputError, match=r"1\.mat: unpacks to more than the limit"):
            load_dataset(folder)


@pytest.fixture
def server(forms, tmp_path, monkeypatch):
    """Stands in for Figshare, and lists the files that it is asked for."""
    asked = []
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))

    class Handler(SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            dropped = self.path.endswith("?drop-always") or (
                self.path.endswith("?drop-once") and len(asked) == 1
            )
            output.write(source.read(10 if dropped else -1))

        def log_request(self, *_):
            asked.append(self.path)

    files = {path.name: path.read_bytes() for path in (forms / "zipped").iterdir()}
    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=forms / "zipped")) as local:
        monkeypatch.setattr(published, "URL", f"http://127.0.0.1:{local.server_port}")
        monkeypatch.setattr(
            published, "DOWNLOADS", {n: (n, hashlib.md5(files[n]).hexdigest()) for n in files}
        )
        monkeypatch.setenv("SCRATCHNET_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=local.serve_forever, args=[0.01], daemon=True).start()
        yield asked
        local.shutdown()


def test_the_download_fetches_only_what_is_missing_or_damaged(server, tmp_path):
    check(load_dataset("figshare"))
    check(load_dataset("figshare"))
    assert len(server) == 3
    (tmp_path / "cache/figshare/cvind.mat").write_text("damaged")
    check(load_dataset("figshare"))
    assert server[3:] == ["/cvind.mat"]
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


@pytest.mark.parametrize(
    ("address", "message"),
    [("cvind.mat", "its checksum is wrong"), ("gone", "404"), ("cvind.mat?drop-always", "Connection broken")],
)
def test_a_failed_download_keeps_nothing(server, tmp_path, monkeypatch, address, message):
    monkeypatch.setattr(published, "DOWNLOADS", {"cvind.mat": (address, "0" * 32)})
    with pytest.raises(InputError, match=rf"could not download cvind\.mat .*{message}"):
        load_dataset("figshare")
    assert not list((tmp_path / "cache/figshare").iterdir())


def test_a_folder_called_figshare_is_read_instead(server, forms, tmp_path):
    shutil.copytree(forms / "loose", tmp_path / "figshare")
    check(load_dataset("figshare"))
    assert not server


def test_a_dropped_download_is_tried_again(server, monkeypatch):
    checksum = published.DOWNLOADS["cvind.mat"][1]
    monkeypatch.setattr(published, "DOWNLOADS", {"cvind.mat": ("cvind.mat?drop-once", checksum)})
    assert (published.download_figshare() / "cvind.mat").exists()
    assert len(server) == 2
