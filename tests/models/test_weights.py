import errno
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file

from scratchnet.models.weights import Published, read_weights


class RemoteProtocolError(Exception):
    """As httpx raises when a connection drops. It is no OSError."""


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (RemoteProtocolError("peer closed connection\nwithout sending all"), "closed connection without"),
        (RuntimeError("CAS service error " * 99), "CAS service error"),
        (OSError(errno.ENOSPC, "No space left on device"), "huggingface .*No space left"),
    ],
)
def test_a_failed_download_gets_one_line_with_its_cause(monkeypatch, error, cause):
    def download(**_):
        raise error

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(hf_hub_download=download))
    with pytest.raises(OSError, match=f"^Net's weights could not be fetched.*{cause}.*try again") as raised:
        Published("Net", "owner/net", "abc").find(None)
    assert len(str(raised.value)) < 500


@pytest.mark.parametrize("name", ["net.safetensors", "net.npz"])
def test_a_truncated_file_is_named(tmp_path, name):
    weights, path = {"w": np.arange(999.0)}, tmp_path / name
    np.savez_compressed(path, **weights) if name.endswith(".npz") else save_file(weights, path)
    whole = path.read_bytes()
    np.testing.assert_equal(read_weights(path, ""), weights)
    for part in (b"", whole[:5], whole[: len(whole) // 2], whole[:-30], whole[:100] + whole[612:]):
        path.write_bytes(part)
        with pytest.raises(ValueError, match=f"{name} is no whole"):
            read_weights(path, "")
