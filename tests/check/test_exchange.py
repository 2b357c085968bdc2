import re

import numpy as np
import pytest
import scipy.io
from scipy.signal import convolve, correlate

import features
from scratchnet import check, nn, ops


def answer(cases, results, solve):
    """What a program in another language does: `solve(get)` gives one case's results by name."""
    is_mat = cases.suffix == ".mat"
    with cases.open("rb") as file:
        given = scipy.io.loadmat(file) if is_mat else dict(np.load(file))
    saved = {}
    for number in range(1, given["count"].item() + 1):
        found = solve(lambda name, prefix=f"case{number:02}_": given[prefix + name])
        saved |= {f"case{number:02}_{name}": x for name, x in found.items()}
    scipy.io.savemat(results, saved) if is_mat else np.savez(results, **saved)
    return given


def linear(get, slip=1):
    x, weight, dy = get("x"), get("weight"), get("upstream")
    return {
        "value": x @ weight.T + get("bias"),
        "gradient_of_weight": dy.T @ x,
        "gradient_of_bias": dy.sum(0) * slip,
    }


@pytest.fixture(params=[".npz", ".mat"])
def files(request, tmp_path):
    return tmp_path / f"cases{request.param}", tmp_path / f"results{request.param}"


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
def test_right_results_pass_and_a_wrong_gradient_is_named(files, dtype):
    check.export_cases(files[0], ops.linear, dtype=dtype)
    given = answer(*files, linear)
    assert all(re.fullmatch(r"[a-z]\w{0,62}|__\w+", name) for name in given)
    np.testing.assert_allclose(
        linear(lambda name: given["case05_" + name])["value"], given["case05_expected_value"], atol=0.01
    )
    verdict = check.verify_saved(files[1], files[0], ops.linear, dtype=dtype)
    assert verdict, str(verdict)
    assert verdict.compared == ["value", "gradient of weight", "gradient of bias"]
    answer(*files, lambda get: linear(get, slip=1.5))
    assert "the gradient of bias is off" in repr(check.verify_saved(files[1], files[0], ops.linear))


@pytest.mark.parametrize(
    ("slide", "axes", "cause"),
    [(convolve, (0, 1, 2, 3), "flipped kernel"), (correlate, (2, 3, 1, 0), "axes: batch last")],
)
def test_a_convention_is_named_though_axes_of_length_1_are_lost(files, slide, axes, cause):
    def solve(get):
        y = [
            [sum(slide(*pair, "valid", "direct") for pair in zip(x, w, strict=True)) for w in get("weight")]
            for x in get("x")
        ]
        return {"value": np.transpose(y, axes).squeeze()}

    check.export_cases(files[0], ops.conv2d, bias=None, stride=(1, 1))
    answer(*files, solve)
    assert check.verify_saved(files[1], files[0], ops.conv2d, bias=None, stride=(1, 1)).cause == cause


def test_features_come_back_as_a_vector_or_by_name(files):
    check.export_cases(files[0], features.glcm_features)
    answer(*files, lambda get: {"value": features.glcm_features(get("image"))})
    assert len(check.verify_saved(files[1], files[0], features.glcm_features).compared) == 13
    answer(*files, lambda get: {"energy": np.sqrt(get("expected_energy"))})
    assert check.verify_saved(files[1], files[0], features.glcm_features).cause == "energy: root"


def test_labels_and_a_single_number_survive_the_trip(files):
    check.export_cases(files[0], nn.cross_entropy)
    answer(*files, lambda get: {"value": get("expected_value")})
    assert check.verify_saved(files[1], files[0], nn.cross_entropy)


def test_a_missing_result_is_reported_and_the_others_are_checked(files):
    check.export_cases(files[0], ops.tanh)
    answer(*files, lambda get: {"value": np.tanh(get("x"))} if get("x").any() else {})
    verdict = check.verify_saved(files[1], files[0], ops.tanh)
    assert (len(verdict.failures), len(verdict.outcomes)) == (2, 24)
    assert re.search(r"no case\d\d_value was saved", repr(verdict))


def test_no_saved_gradient_goes_unchecked(files):
    def solve(get, name):
        return {"value": np.tanh(get("x"))} | (
            {name: get("expected_gradient_of_x")} if get("x").any() else {}
        )

    check.export_cases(files[0], ops.tanh)
    answer(*files, lambda get: solve(get, "gradient_of_x"))
    assert re.search("in 2 of 24.*gradient_of_x was saved", repr(check.verify_saved(*files[::-1], ops.tanh)))
    answer(*files, lambda get: solve(get, "grad_x"))
    with pytest.raises(ValueError, match=r"holds case01_grad_x.*case01_gradient_of_x"):
        check.verify_saved(*files[::-1], ops.tanh)


def test_bad_files_are_named_and_nothing_is_overwritten(files):
    cases, results = files
    check.export_cases(cases, ops.softmax, axis=0)
    written = cases.read_bytes()
    answer(*files, lambda get: {"output": get("x")})
    for call, message in [
        (lambda: check.export_cases(cases, ops.tanh), cases.name),
        (lambda: check.export_cases(cases.with_suffix(".csv"), ops.tanh), r"must end in \.npz or \.mat"),
        (lambda: check.verify_saved(results, cases, ops.softmax), "was written for .*'axis': 0"),
        (lambda: check.verify_saved(cases, results, ops.softmax, axis=0), "results come first"),
        (lambda: check.verify_saved(results, cases, ops.softmax, axis=0), "no results.*case01_value"),
    ]:
        with pytest.raises((ValueError, FileExistsError), match=message):
            call()
    assert cases.read_bytes() == written
    for junk in (b"", b"x = 1\n", written[:200]):
        results.write_bytes(junk)
        with pytest.raises(ValueError, match=f"{results.name} is damaged"):
            check.verify_saved(results, cases, ops.softmax, axis=0)
