"""The reader and the printer of `2x3xf32=` values and of array files."""

import io
import random

import ml_dtypes
import numpy as np
import pytest

from hloreduce import Error
from hloreduce.cli.array_files import read_arrays, write_array
from hloreduce.cli.values import format_value
from hloreduce.ir.types import BF16, ELEMENT_TYPES, F32, Kind, TensorType

bfloat16 = ml_dtypes.bfloat16


def read(text, declared=()):
    (array,) = read_arrays("--input", [text], declared)
    return array


def show(array, all_digits=False, limit=1024):
    return format_value(np.asarray(array), all_digits=all_digits, limit=limit)


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (np.float32(84), "f32=84"),
        (np.arange(1, 9, dtype="i4").reshape(2, 2, 2), "2x2x2xi32=[[1 2][3 4]][[5 6][7 8]]"),
        (np.array([0.1, 1e5, 1234567, 1e-5, -0.0]), "5xf64=0.1 100000 1.23457E+06 1E-05 -0"),
        (np.array([np.inf, -np.inf, np.nan, -np.nan], "f4"), "4xf32=INF -INF NAN -NAN"),
        (np.array([0.1, 65504], "f2"), "2xf16=0.0999756 65504"),
        (np.array([0.1, 3], bfloat16), "2xbf16=0.100098 3"),
        (np.array([255, 1], "u1"), "2xui8=255 1"),
        (np.array([2**64 - 1], "u8"), "1xui64=18446744073709551615"),
        (np.array([-8, 7], ml_dtypes.int4), "2xi4=-8 7"),
        (np.array([True, False]), "2xi1=01 00"),
        (np.array([1 + 2j], "c8"), "1xcf64=0000803F00000040"),
        (np.zeros(0, "f4"), "0xf32="),
        (np.zeros((0, 2), "f4"), "0x2xf32="),
        (np.zeros((2, 0), "f4"), "2x0xf32=[][]"),
        (np.zeros((2, 2, 0), "f4"), "2x2x0xf32=[[][]][[][]]"),
    ],
)
def test_prints_as_iree_does(array, text):
    assert show(array) == text
    assert show(read(text)) == text


@pytest.mark.parametrize(
    ("shape", "limit", "text"),
    [
        ((3, 2), 3, "3x2xi64=[0 1][2...][...]"),
        ((3, 2), 4, "3x2xi64=[0 1][2 3][...]"),
        ((2, 2, 2), 1, "2x2x2xi64=[[0...][...]][[...][...]]"),
        ((3,), 3, "3xi64=0 1 2"),
        ((), 0, "i64=..."),
    ],
)
def test_long_results_are_cut(shape, limit, text):
    assert show(np.arange(np.prod(shape), dtype="i8").reshape(shape), limit=limit) == text


def test_all_digits_are_the_fewest():
    assert show(np.array([0.1, 1 / 3, 16777216, 4e7, 1e5], "f4"), True) == "5xf32=0.1 0.33333334 16777216 4E+07 100000"
    assert show(np.array([0.1 + 0.2, 5e-324]), True) == "2xf64=0.30000000000000004 5E-324"
    assert show(np.array([0.1, 9984], bfloat16), True) == "2xbf16=0.1 9984"
    assert show(np.array([1.5 - 0.1j], "c8"), True) == "1xcf64=1.5-0.1j"


@pytest.mark.parametrize("element", [e for e in ELEMENT_TYPES.values() if e.bits >= 8], ids=str)
def test_all_digits_read_back_exactly(element):
    array = np.frombuffer(random.Random(1).randbytes(256 * element.dtype.itemsize), element.dtype)
    if element.kind not in Kind.INTEGER:
        with np.errstate(invalid="ignore"):
            array = array[array == array]
    assert read(show(array, all_digits=True)).tobytes() == array.tobytes()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("2x2xf32", "2x2xf32=[0 0][0 0]"),
        ("2x2xf32=7", "2x2xf32=[7 7][7 7]"),
        (" 2x2xi8 = [[1,2],\t[3,\r\n4]] ", "2x2xi8=[1 2][3 4]"),
        ("4xsi32=010 0x1F -0x2 +3", "4xi32=8 31 -2 3"),
        ("1xu8=200", "1xui8=200"),
        ("4xf32=nan -inf .5e1 0x1.8p1", "4xf32=NAN -INF 5 3"),
        ("4xi1=1 00 true false", "4xi1=01 00 01 00"),
        ("1xcomplex<f32>=1+2j", "1xcf64=0000803F00000040"),
    ],
)
def test_spellings(text, shown):
    assert show(read(text)) == shown


def test_a_bare_number_has_the_declared_type():
    assert show(read("-1.5", [TensorType((), F32)])) == "f32=-1.5"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2x3xf32=1 2", "takes 6 elements, or one for them all, but 2 are given"),
        ("2xbf61=1", "unknown element type 'bf61'; did you mean 'bf16'"),
        ("x.npy", "a value looks like"),
        ("i8=256", "out of range for i8"),
        ("ui8=-1", "out of range for ui8"),
        ("f16=1e5", "out of range for f16"),
        ("f64=1e999", "out of range for f64"),
        ("f8E4M3FN=inf", "out of range"),
        ("i32=1.5", "not a value of type i32"),
        ("i32=08", "not a value of type i32"),
        ("f32=1_0", "not a value of type f32"),
        ("i1=2", "not a value of type i1"),
        ("99999999999x99999999999xf32=1", "limit"),
        ("0x99999999999x99999999999xf32", "limit"),
        ("1x" * 1000 + "f32", "limit"),
        ("@missing.npy", "No such file"),
        ("@.", "not a regular file"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(Error, match=f"--input=.*{message}"):
        read(text)


def test_npy_files_are_mapped(tmp_path):
    array = np.arange(6, dtype="f4").reshape(2, 3)
    np.save(tmp_path / "x.npy", array)
    mapped = read(f"@{tmp_path}/x.npy")
    assert isinstance(mapped.base, np.memmap) and mapped.ctypes.data % 64 == 0
    np.testing.assert_array_equal(mapped, array, strict=True)


@pytest.mark.parametrize("array", [np.arange(6.0).reshape(2, 3).T, np.arange(3, dtype=">i4"), np.zeros((0, 2)), 7.0])
def test_any_layout_of_npy(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    mapped = read(f"@{tmp_path}/x.npy")
    assert mapped.dtype.isnative and mapped.shape == np.shape(array) and np.array_equal(mapped, array)


def test_raw_items_take_the_declared_type(tmp_path):
    np.save(tmp_path / "x.npy", np.ones(4, bfloat16))
    assert show(read(f"@{tmp_path}/x.npy", [TensorType((4,), BF16)])) == "4xbf16=1 1 1 1"
    with pytest.raises(Error, match=r"raw 2-byte items.*tensor<4xf16>"):
        read(f"@{tmp_path}/x.npy", [TensorType((4,), ELEMENT_TYPES["f16"])])


@pytest.mark.parametrize("element", ELEMENT_TYPES.values(), ids=str)
def test_written_files_read_back(tmp_path, element):
    array, type_ = np.ones((2, 3), element.dtype), TensorType((2, 3), element)
    write_array(f"{tmp_path}/x.npy", array, append=False)
    write_array(f"{tmp_path}/x.bin", array, append=False)
    assert show(read(f"@{tmp_path}/x.npy", [type_])) == show(read(f"2x3x{element}=@{tmp_path}/x.bin")) == show(array)


def test_several_arrays_in_one_file(tmp_path):
    path = f"{tmp_path}/x.npy"
    for number in range(3):
        write_array(path, np.array(number, "i4"), append=True)
    assert read_arrays("--input", [f"@{path}", f"+{path}", f"@{path}", f"*{path}"], ()) == [0, 1, 0, 1, 2]
    with pytest.raises(Error, match="no array left"):
        read_arrays("--input", [f"*{path}", f"+{path}"], ())


def test_bad_files(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([None]))
    np.save(tmp_path / "x.npy", np.ones(100))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    (tmp_path / "x.bin").write_bytes(bytes(range(12)))
    for text, message in [
        (f"@{tmp_path}/objects.npy", "items of type object"),
        (f"@{tmp_path}/cut.npy", "cut off"),
        (f"@{tmp_path}/x.bin", "raw bytes need their type"),
        (f"12xi1=@{tmp_path}/x.bin", "0 or 1"),
        (f"2xf32=@{tmp_path}/x.bin", "takes 8 bytes, but the file has 12"),
    ]:
        with pytest.raises(Error, match=message):
            read(text)


def mutate(text, pieces, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 2]) :]
    return text


def outcome(text, declared=()):
    try:
        read_arrays("--input", [text], declared)
    except Error:
        return "refused"
    return "read"


@pytest.mark.filterwarnings("error")
def test_mutated_values_are_read_or_refused():
    rng = random.Random(0)
    seeds = [
        "2x3xf32=[1 2 3][4 5e3 nan]",
        "2xi8=0x7f -3",
        "i1=01",
        "bf16=0x1p3",
        "2xcf64=1+2j 0000803F00000040",
        "0xui4=",
        "5",
    ]
    pieces = ["", *"0123456789x=@+*-.,[] efijp\n?٣é", "9" * 30, "9" * 5000, "e999", "inf", "f8E8M0FNU", "0x"]
    outcomes = [outcome(mutate(rng.choice(seeds), pieces, rng), [TensorType((), F32)]) for _ in range(5000)]
    assert min(outcomes.count("read"), outcomes.count("refused")) > 200


@pytest.mark.filterwarnings("ignore")
def test_mutated_npy_files_are_read_or_refused(tmp_path):
    rng, saved = random.Random(0), io.BytesIO()
    np.save(saved, np.ones((2, 3), "f4"))
    header, data = saved.getvalue()[:80], saved.getvalue()[80:]
    pieces = [b"", b"9" * 20, b"True", b"V2", *(bytes([byte]) for byte in b"0129-(),'[]{}<>|OUSVcf\x00\x03\xff")]
    outcomes = []
    for _ in range(1500):
        (tmp_path / "x.npy").write_bytes(mutate(header, pieces, rng).ljust(80)[:80] + data)
        outcomes.append(outcome(f"@{tmp_path}/x.npy"))
    assert min(outcomes.count("read"), outcomes.count("refused")) > 5
