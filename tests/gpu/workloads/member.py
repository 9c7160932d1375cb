"""A process that uses the driver API as it is told: each line of input is a method of Driver, in JSON."""

import ctypes
import json
import os
import socket
import sys
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

from common import say

OUT_OF_MEMORY = 2
POSIX_FILE_DESCRIPTOR = 1
MIB = 1 << 20


class IpcHandle(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 64),)


class Driver:
    def __init__(self) -> None:
        self._cuda = ctypes.CDLL("libcuda.so.1")
        self._blocks: list[int] = []

    def _call(self, function: str, *arguments: object) -> None:
        status = getattr(self._cuda, function)(*arguments)
        assert status == 0, f"{function} failed with driver error {status}"

    def init(self) -> int:
        return int(self._cuda.cuInit(0))

    def make_context(self) -> None:
        context = c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self._call("cuCtxSetCurrent", context)

    def free_bytes(self) -> int:
        free, total = c_size_t(), c_size_t()
        self._call("cuMemGetInfo_v2", byref(free), byref(total))
        return free.value

    def allocate(self, size: int) -> int | None:
        """The block's address, or None if it is refused."""
        block = c_uint64()
        status = self._cuda.cuMemAlloc_v2(byref(block), c_size_t(size))
        if status == OUT_OF_MEMORY:
            return None
        assert status == 0, f"cuMemAlloc failed with driver error {status}"
        self._blocks.append(block.value)
        return block.value

    def fill(self, stop_at: int) -> int:
        """Allocates until it is refused even 2 MiB, and returns how much it got."""
        granted, size = 0, 256 * MIB
        while size >= 2 * MIB:
            assert granted <= stop_at, f"not refused after {granted // MIB} MiB"
            if self.allocate(size) is None:
                size //= 2
            else:
                granted += size
        return granted

    def free_all(self) -> None:
        while self._blocks:
            self._call("cuMemFree_v2", c_uint64(self._blocks.pop()))

    def write(self, address: int, value: int) -> None:
        self._call("cuMemsetD8_v2", c_uint64(address), value, c_size_t(1))
        self._call("cuCtxSynchronize")

    def read(self, address: int) -> int:
        value = ctypes.c_ubyte()
        self._call("cuMemcpyDtoH_v2", byref(value), c_uint64(address), c_size_t(1))
        return value.value

    def ipc_handle(self, address: int) -> str:
        handle = IpcHandle()
        self._call("cuIpcGetMemHandle", byref(handle), c_uint64(address))
        return bytes(handle).hex()

    def ipc_open(self, handle: str) -> int:
        block = c_uint64()
        self._call(
            "cuIpcOpenMemHandle_v2", byref(block), IpcHandle.from_buffer_copy(bytes.fromhex(handle)), 1
        )
        return block.value

    def listen(self, path: str) -> None:
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(path)

    def create_and_send(self, size: int, path: str) -> int:
        """Maps new VMM memory, and sends its descriptor to the process that listens there."""
        # CUmemAllocationProp: pinned, the handle type, on a device, number 0, and no flags.
        properties = (c_int * 8)(1, POSIX_FILE_DESCRIPTOR, 1, 0)
        handle, descriptor = c_uint64(), c_int()
        self._call("cuMemCreate", byref(handle), c_size_t(size), properties, c_uint64(0))
        self._call(
            "cuMemExportToShareableHandle", byref(descriptor), handle, POSIX_FILE_DESCRIPTOR, c_uint64(0)
        )
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.connect(path)
            socket.send_fds(sender, [b"."], [descriptor.value])
        os.close(descriptor.value)
        return self._map(handle, size)

    def receive_and_map(self, size: int) -> int:
        _, (descriptor,), _, _ = socket.recv_fds(self._socket, 1, 1)
        handle = c_uint64()
        self._call(
            "cuMemImportFromShareableHandle", byref(handle), c_void_p(descriptor), POSIX_FILE_DESCRIPTOR
        )
        os.close(descriptor)
        return self._map(handle, size)

    def _map(self, handle: c_uint64, size: int) -> int:
        address, length, zero = c_uint64(), c_size_t(size), c_uint64(0)
        access = (c_int * 3)(1, 0, 3)  # CUmemAccessDesc: on a device, number 0, read and write
        self._call("cuMemAddressReserve", byref(address), length, zero, zero, zero)
        self._call("cuMemMap", address, length, zero, handle, zero)
        self._call("cuMemSetAccess", address, length, access, c_size_t(1))
        return address.value

    def pynvml_memory(self, version: int) -> dict[str, int]:
        import pynvml

        pynvml.nvmlInit()
        device = pynvml.nvmlDeviceGetHandleByIndex(0)
        memory = pynvml.nvmlDeviceGetMemoryInfo(device, pynvml.nvmlMemory_v2 if version == 2 else None)
        return {name: getattr(memory, name, 0) for name in ("total", "free", "used", "reserved")}


def main() -> None:
    driver = Driver()
    for number, line in enumerate(sys.stdin, 1):
        method, *arguments = json.loads(line)
        say(f"answer {number} {json.dumps(getattr(driver, method)(*arguments))}")
        say(f"done {number}")


if __name__ == "__main__":
    main()
