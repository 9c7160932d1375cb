"""Allocates, queries and launches through cuda-python's driver bindings."""

import ctypes
import importlib.metadata
from typing import Any

import numpy
from common import digest, say, version
from cuda.bindings import driver, nvrtc

SOURCE = b'extern "C" __global__ void square(int* v) { v[threadIdx.x] *= v[threadIdx.x]; }'


def checked(answer: tuple[Any, ...]) -> Any:
    status, *values = answer
    assert int(status) == 0, repr(status)
    return values[0] if len(values) == 1 else values


def compile_square(major: int, minor: int) -> bytes:
    program = checked(nvrtc.nvrtcCreateProgram(SOURCE, b"square.cu", 0, [], []))
    checked(nvrtc.nvrtcCompileProgram(program, 1, [f"--gpu-architecture=sm_{major}{minor}".encode()]))
    cubin = bytes(checked(nvrtc.nvrtcGetCUBINSize(program)))
    checked(nvrtc.nvrtcGetCUBIN(program, cubin))
    return cubin


def load_square(device: Any) -> Any:
    attribute = driver.CUdevice_attribute
    major = checked(
        driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device)
    )
    minor = checked(
        driver.cuDeviceGetAttribute(attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device)
    )
    module = checked(driver.cuModuleLoadData(compile_square(major, minor)))
    return checked(driver.cuModuleGetFunction(module, b"square"))


def main() -> None:
    version("cuda-python", importlib.metadata.version("cuda-bindings"))
    checked(driver.cuInit(0))
    device = checked(driver.cuDeviceGet(0))
    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(device))))
    square = load_square(device)

    values = numpy.arange(1000, dtype=numpy.int32)
    block = checked(driver.cuMemAlloc(values.nbytes))
    checked(driver.cuMemcpyHtoD(block, values, values.nbytes))
    arguments = ((int(block),), (ctypes.c_void_p,))
    checked(driver.cuLaunchKernel(square, 1, 1, 1, len(values), 1, 1, 0, 0, arguments, 0))
    squares = numpy.empty_like(values)
    checked(driver.cuMemcpyDtoH(squares, block, values.nbytes))
    assert numpy.array_equal(squares, values * values)
    digest("squares", squares)

    base, size = checked(driver.cuMemGetAddressRange(int(block) + 100))
    say(f"digest range {int(base) - int(block)}+{size}")
    checked(driver.cuMemFree(block))
    say(f"digest second_free {int(driver.cuMemFree(block)[0])}")


if __name__ == "__main__":
    main()
