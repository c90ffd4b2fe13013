"""The CUDA back end with no GPU: its own C++, built by NVRTC to check it and by g++ to run it.

This uses CuPy's private names, which is why it lives with the tests.
"""

import ctypes
import subprocess
from importlib.util import find_spec
from pathlib import Path

import numpy as np

_FLOATS, _INTEGERS, _COUNTERS = np.dtype("f8"), np.dtype("i8"), np.dtype("u8")
# The kernel's arguments; None is an integer passed by value.
_ARGUMENTS = [
    _FLOATS, _INTEGERS, None, None, _INTEGERS, _COUNTERS, _INTEGERS, _FLOATS, _FLOATS, _INTEGERS,
    _FLOATS, _FLOATS, _FLOATS,
]  # fmt: skip

_CUDA_ON_THE_HOST = """
#include <cmath>
#include <cstdio>
#include <cstdlib>
using namespace std;
#define __device__
#define __global__
#define __forceinline__ inline
#define CUDART_INF INFINITY
#define CUDART_NAN NAN
struct { unsigned x; } threadIdx, blockIdx, blockDim;
// Reading or writing outside an array ends the process, where a GPU might carry on.
template <class T, int, bool, bool> struct CArray {
  T* data;
  long long size;
  T& operator[](long long i) const {
    if (i < 0 || i >= size) { fprintf(stderr, "index %lld of %lld", i, size); abort(); }
    return data[i];
  }
};
template <class T> T atomicAdd(T* at, T amount) { return (*at += amount) - amount; }
long long _floor_divide(long long a, long long b) { return a / b - (a % b && (a < 0) != (b < 0)); }
"""


def cuda_source(kernel):
    from cupyx.jit import _compile, _cuda_types

    types = [
        _cuda_types.Scalar(np.int64) if dtype is None else _cuda_types.CArray(dtype, 1, True, True)
        for dtype in _ARGUMENTS
    ]
    return _compile.transpile(
        kernel._func, ['extern "C"', "__global__"], "numpy", types, _cuda_types.void
    )


def build_with_nvrtc(kernel, architecture):
    """The machine code."""
    import cupy
    from cupy._core import core
    from cupy.cuda import compiler

    own = Path(cupy.__file__).parent / "_core" / "include"
    folders = [own, *(own / "cupy" / "_cccl" / part for part in ("cub", "thrust", "libcudacxx"))]
    for root in find_spec("nvidia").submodule_search_locations:
        folders += [header.parent for header in Path(root).glob("*/include/cuda_runtime.h")]
    result = cuda_source(kernel)
    source = "".join(f"#include <{name}>\n" for name in core._cupy_header_list) + result.code
    options = (f"-arch={architecture}", "--device-as-default-execution-space", *result.options)
    program = compiler._NVRTCProgram(source, method="cubin")
    return program.compile(options + tuple(f"-I{folder}" for folder in folders))[0]


def on_the_host(kernel, folder):
    """Something to call as CuPy's kernel is, which runs the grid's threads one after another."""
    code = "\n".join(
        line for line in cuda_source(kernel).code.splitlines() if "#include" not in line
    )
    c_types = {_FLOATS: "double", _INTEGERS: "long long", _COUNTERS: "unsigned long long"}
    arguments = ", ".join(
        f"sizes[{k}]" if dtype is None else f"{{({c_types[dtype]}*) addresses[{k}], sizes[{k}]}}"
        for k, dtype in enumerate(_ARGUMENTS)
    )
    launcher = f"""
    extern "C" void launch(unsigned blocks, unsigned threads, long long* addresses, long long* sizes) {{
      blockDim.x = threads;
      for (blockIdx.x = blocks; blockIdx.x--;)
        for (threadIdx.x = 0; threadIdx.x < threads; threadIdx.x++) run({arguments});
    }}"""
    library = folder / f"{kernel._func.__module__}.so"
    command = ["g++", "-O1", "-std=c++17", "-shared", "-fPIC", "-o", library, "-x", "c++", "-"]
    subprocess.run(command, input=_CUDA_ON_THE_HOST + code + launcher, text=True, check=True)
    launch = ctypes.CDLL(str(library)).launch

    def run(grid, block, values):
        addresses, sizes = np.zeros((2, len(values)), np.int64)
        for k, (value, dtype) in enumerate(zip(values, _ARGUMENTS, strict=True)):
            assert value.dtype == (dtype or _INTEGERS) and value.ndim == (dtype is not None)
            assert value.flags.c_contiguous
            addresses[k], sizes[k] = (
                (0, value) if dtype is None else (value.ctypes.data, value.size)
            )
        launch(*grid, *block, addresses.ctypes, sizes.ctypes)

    return run
