import numpy as np

from textcls_spark.text import table_cache


def test_a_table_is_built_again_only_if_it_is_damaged_or_stale(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    build_count = 0

    def build_table():
        nonlocal build_count
        build_count += 1
        return [np.arange(1000)]

    def count_builds():
        assert table_cache.load_or_build("table", build_table)[0].tolist() == list(range(1000))
        return build_count

    assert (count_builds(), count_builds()) == (1, 1)
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes().replace((500).to_bytes(8, "little"), bytes(8)))
    assert (count_builds(), count_builds()) == (2, 2)
    monkeypatch.setattr(table_cache, "_compute_source_digest", lambda: "newer")
    assert (count_builds(), len(list(tmp_path.iterdir()))) == (3, 1)
    monkeypatch.setenv("NUMBA_CACHE_DIR", "/proc/unwritable")
    assert count_builds() == 4
