import pickle
import struct
import zlib

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import rayabc
from rayabc.storage.journal import FileJournal, pack, unpack

ARRAYS = arrays(st.sampled_from(["f8", ">f4", "i8", "?"]), array_shapes(min_dims=0, min_side=0))
RECORDS = st.recursive(
    st.none() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | ARRAYS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal"


def write(path, records):
    """Returns the file's size after each record."""
    with FileJournal(path) as journal:
        return [journal.add("key", record) or path.stat().st_size for record in records]


def read(path):
    with FileJournal(path) as journal:
        return journal.recall("key")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(RECORDS)
def test_records_come_back_as_they_were(record):
    np.testing.assert_equal(unpack(pack(record)), record)


def test_a_cut_at_any_byte_keeps_the_whole_records_and_can_be_added_to(path):
    ends = write(path, ["a", "b", "c"])
    whole = path.read_bytes()
    for cut in range(len(whole) + 1):
        path.write_bytes(whole[:cut])
        write(path, ["z"])
        assert read(path) == [*"abc"[: sum(end <= cut for end in ends)], "z"]


def test_damage_before_the_end_is_reported_and_the_file_is_kept(path):
    ends = write(path, ["a", "b", "c"])
    damaged = bytearray(path.read_bytes())
    damaged[ends[1] - 1] ^= 1
    path.write_bytes(damaged)
    with pytest.warns(rayabc.RayABCWarning, match="damaged before its end"):
        assert read(path) == ["a"]
    assert path.with_suffix(".damaged").read_bytes() == damaged


@pytest.mark.parametrize(
    "payload",
    [
        pickle.dumps(["key", print]),
        msgpack.packb(["key", msgpack.ExtType(1, msgpack.packb(["|O", [1], b"12345678"]))]),
        msgpack.packb(5),
    ],
    ids=["a pickle", "an array of objects", "no pair"],
)
def test_an_entry_that_is_not_plain_data_is_refused(payload, path):
    write(path, ["a"])
    content = path.read_bytes() + struct.pack("<QI", len(payload), zlib.crc32(payload)) + payload
    path.write_bytes(content)
    with pytest.raises(rayabc.CheckpointError, match="not a rayabc checkpoint"):
        read(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"site,count\nnorth,3\n", "not a rayabc checkpoint"),
        (b"rayabc checkpoint, format_version 999\n", "newer rayabc"),
    ],
)
def test_another_file_is_left_alone(content, message, path):
    path.write_bytes(content)
    with pytest.raises(rayabc.CheckpointError, match=message):
        read(path)
    assert path.read_bytes() == content


def test_one_user_at_a_time(path):
    with FileJournal(path) as journal:
        journal.add("key", 1)
        with pytest.raises(rayabc.StorageError, match="Another run"):
            read(path)
    assert read(path) == [1]


def test_a_folder_is_no_journal(tmp_path):
    with pytest.raises(rayabc.StorageError, match="Is a directory"):
        read(tmp_path)


def test_objects_are_not_stored(path):
    with pytest.raises(TypeError, match="cannot hold"):
        write(path, [np.array([print])])
    assert read(path) == []
