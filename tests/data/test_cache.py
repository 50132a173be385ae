import os

from hypothesis import given
from hypothesis import strategies as st

from neon.data import cache
from neon.data.code import fingerprint
from neon.process import PACKAGE


@given(st.binary(min_size=1), st.integers(0), st.integers(1, 255))
def test_any_changed_byte_breaks_the_seal(tmp_path_factory, data, place, flip):
    path = tmp_path_factory.mktemp("cache") / "file"
    assert not cache.intact(path)
    with cache.sealed_file(path) as file:
        file.write(data)
    assert cache.intact(path)
    changed = bytearray(data)
    changed[place % len(data)] ^= flip
    path.write_bytes(changed)
    assert not cache.intact(path)


def test_eviction_takes_the_files_used_longest_ago(tmp_path):
    for second, name in enumerate("bca"):
        (tmp_path / f"{name}.pt").write_bytes(b"1234")
        os.utime(tmp_path / f"{name}.pt", (second, second))
    cache.evict(tmp_path, "*.pt", 9)
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["a", "c"]


def test_a_large_file_is_read_again_once_it_is_rewritten(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SLOW_TO_READ", 0)
    found = []
    for second, data in enumerate([b"one", b"two", b"one"]):
        (tmp_path / "weights").write_bytes(data)
        os.utime(tmp_path / "weights", (second, second))
        found.append(cache.remembered_checksum(tmp_path / "weights"))
    assert found[0] == found[2] != found[1]


def test_a_fingerprint_follows_imports_inside_functions_and_no_others():
    found = fingerprint(str(PACKAGE / "lm/backends/local.py"))
    assert {"neon/lm/local/sampling.py", "neon/lm/local/tree.py", "torch", "transformers"} <= found.keys()
    assert not any("scoring" in name or "server" in name for name in found)
