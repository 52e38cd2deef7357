import json
import os
import platform
import shutil
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest

from chiedge_export.compiler import compile_kernels, parse_target
from chiedge_export.compiler.machine_code import machine_code
from chiedge_runtime import kernels
from chiedge_runtime.errors import ChiedgeError
from chiedge_runtime.kernels import library, tables
from chiedge_runtime.kernels.cpu import InstructionSet, this_cpu
from tests.stored import MODEL, PHOTO

pytestmark = pytest.mark.skipif(
    this_cpu() is None or not shutil.which("ld"), reason="needs 64-bit Linux and a linker"
)

DETECT = """
import json, sys, chiedge, cv2
from chiedge_runtime import kernels
found = chiedge.Detector(sys.argv[1]).detect(cv2.imread(sys.argv[2]), min_confidence=0.0)
boxes = [found.xyxy.tolist(), found.confidence.tolist()]
backend = str(kernels.backend())
print(json.dumps({"boxes": boxes, "backend": backend, "numba": "numba" in sys.modules}))
"""


def python(folder, code, *arguments, **variables):
    settings = dict.fromkeys(kernels.JIT_VARIABLES, "0") | {"CHIEDGE_KERNELS": str(folder)}
    command = [sys.executable, "-c", code, *arguments]
    environment = os.environ | settings | variables
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout


def detect(folder, **variables):
    return json.loads(python(folder, DETECT, MODEL, PHOTO, **variables))


@pytest.fixture(scope="module")
def native(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("kernels")
    result = cli("compile", "-o", folder)
    [path] = folder.glob("*.so")
    assert result.stdout == f"{path}\n"
    return path


@pytest.fixture(scope="module")
def by_the_jit(native):
    return detect(native.parent, CHIEDGE_JIT="1")


@pytest.fixture
def copy(native, tmp_path, monkeypatch):
    shutil.copytree(native.parent, tmp_path / "kernels")
    monkeypatch.setenv("CHIEDGE_KERNELS", str(tmp_path / "kernels"))
    return tmp_path / "kernels" / native.name


def find():
    return library.find_library(kernels.source_digest())


def relabel(path, **changes):
    label = path.with_suffix(".json")
    label.write_text(json.dumps(json.loads(label.read_text()) | changes))


def test_compiled_kernels_find_exactly_what_the_jit_does_without_numba(native, by_the_jit):
    found = detect(native.parent)
    assert found["boxes"] == by_the_jit["boxes"]
    assert found["boxes"][0]
    assert (found["numba"], by_the_jit["numba"]) == (False, True)
    assert found["backend"].endswith(str(native))
    assert by_the_jit["backend"] == "numba's JIT, because CHIEDGE_JIT is set"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
@pytest.mark.parametrize("extensions", ["", "+avx2"])
def test_the_spellings_for_older_x86_cpus_find_exactly_the_same(extensions, by_the_jit, tmp_path):
    target = parse_target(f"x86_64-linux-gnu{extensions}")
    if not this_cpu().covers(target.instructions):
        pytest.skip("this CPU cannot run it")
    path = compile_kernels(target, tmp_path)
    found = detect(tmp_path)
    assert found["backend"].endswith(str(path))
    assert found["boxes"] == by_the_jit["boxes"]


def test_checking_bounds_forces_the_jit(native):
    code = "from chiedge_runtime import kernels; print(kernels.backend())"
    assert b"NUMBA_BOUNDSCHECK is set" in python(native.parent, code, NUMBA_BOUNDSCHECK="1")


def test_the_jit_works_where_no_cache_can_be_written(tmp_path):
    code = """
import tempfile, numpy as np, numba
from chiedge_runtime.kernels import bind, tables

def read_only(*args, **options):
    raise OSError(30, "Read-only file system")

tempfile.TemporaryFile = read_only  # how numba tries each folder
arrays = [np.zeros(1, kind) for kind in (tables.MIP, tables.VIEW, tables.TILE_MAP, tables.LEVEL)]
entry = bind("frame_region", *arrays)
print(entry(np.zeros(4, np.int64), 0, 0), entry.func.stats.cache_path)
"""
    assert python(tmp_path, code).split() == [b"0", b"None"]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path: relabel(path, sources="0" * 64), "was built from other kernel sources"),
        (lambda path: relabel(path, instructions="riscv64"), "was built for another CPU"),
        (lambda path: relabel(path, instructions=f"{this_cpu()}+new"), "was built for another CPU"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is damaged"),
        (lambda path: path.with_suffix(".json").write_text("[]"), "has no readable label"),
        (lambda path: path.with_suffix(".json").unlink(), "has no readable label"),
    ],
)
def test_an_unsuitable_library_is_never_opened(copy, spoil, reason, monkeypatch):
    spoil(copy)
    monkeypatch.setattr(library.ctypes, "CDLL", pytest.fail)
    assert find() == f"{copy} {reason}"


def test_the_library_that_uses_most_of_the_cpu_is_chosen(copy, monkeypatch):
    for name, instructions in {"a": "cpu", "b": "cpu+old", "c": "cpu+old+new"}.items():
        for suffix in (".so", ".json"):
            shutil.copy(copy.with_suffix(suffix), copy.with_name(name + suffix))
        relabel(copy.with_name(name), instructions=instructions)
    monkeypatch.setattr(library, "this_cpu", lambda: InstructionSet.parse("cpu+old"))
    assert find().path.name == "b.so"


def pyramid_arguments(side=4):
    frames, mips = (
        np.array([(0, side, 1, 0)], tables.FRAME),
        np.array([(0, side, side)], tables.MIP),
    )
    pyramid, pixels = np.zeros(side * side, np.uint8), np.ones(side * side, np.uint8)
    return [frames, mips, pyramid, pixels, 0, 1, 0, side]


@pytest.mark.parametrize("bound", [0, 4])
@pytest.mark.parametrize(
    ("place", "wrong"),
    [
        (0, np.zeros(1, tables.MIP)),
        (2, np.frombuffer(bytes(16), np.uint8)),
        (3, np.zeros(16, np.int8)),
        (3, np.zeros(32, np.uint8)[::2]),
        (3, np.zeros((4, 4), np.uint8)),
        (3, bytes(16)),
    ],
)
def test_an_array_of_the_wrong_type_or_layout_is_refused(copy, place, wrong, bound):
    arguments = pyramid_arguments()
    arguments[place] = wrong
    with pytest.raises(TypeError):
        find().bind("build_pyramid", arguments[:bound])(*arguments[bound:])


@pytest.mark.parametrize("count", [7, 9])
def test_a_wrong_number_of_arguments_is_refused(copy, count):
    with pytest.raises(TypeError, match="arguments"):
        find().bind("build_pyramid", ())(*(pyramid_arguments() * 2)[:count])


def test_bound_arrays_live_exactly_as_long_as_the_callable(copy):
    arguments = pyramid_arguments()
    arguments[3].flags.writeable = False
    build, pyramid = find().bind("build_pyramid", arguments[:3]), weakref.ref(arguments[2])
    del arguments[:3]
    build(*arguments)
    assert pyramid().all()
    del build
    assert pyramid() is None


def test_other_threads_run_while_a_kernel_does(copy):
    arguments = pyramid_arguments(8192)
    build, pyramid, seen = find().bind("build_pyramid", arguments), arguments[2], False
    for _ in range(50):
        pyramid[0] = pyramid[-1] = 0
        thread = threading.Thread(target=build)
        thread.start()
        while thread.is_alive() and not seen:
            seen = pyramid[[0, -1]].tolist() == [1, 0]
        thread.join()
        if seen:
            break
    assert seen


def test_a_kernel_that_needs_numbas_helpers_is_refused_at_build_time():
    text = "declare i64 @numba_gcd()\ndefine i64 @f() {\n%a = call i64 @numba_gcd()\nret i64 %a\n}"
    with pytest.raises(ChiedgeError, match="numba_gcd"):
        machine_code(text, ["f"], parse_target("native"))


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("pi6", "zero2w, pi3, pi4, pi5"),
        ("armv7l-linux-gnueabihf", "Linux on aarch64 or x86_64"),
        ("aarch64-apple-darwin", "Linux on aarch64 or x86_64"),
        ("aarch64-linux-gnu+avx2", "has the extensions dotprod, not avx2"),
    ],
)
def test_a_bad_target_is_one_line(cli, target, cause, tmp_path):
    result = cli("compile", "--target", target, "-o", tmp_path)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_a_missing_linker_comes_with_its_install_command(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "sudo apt install binutils" in cli("compile", "--target", "pi4", "-o", tmp_path).stderr
