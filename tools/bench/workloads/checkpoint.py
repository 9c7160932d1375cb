"""Times NVIDIA's checkpoint of the process whose pid is the argument, and its restore."""

import ctypes
import sys
import time


def main() -> None:
    driver = ctypes.CDLL("libcuda.so.1")
    pid = int(sys.argv[1])
    assert driver.cuInit(0) == 0
    for name, steps in (("out", ("Lock", "Checkpoint")), ("in", ("Restore", "Unlock"))):
        start = time.perf_counter()
        for step in steps:
            defaults = ctypes.create_string_buffer(64)
            result = getattr(driver, f"cuCheckpointProcess{step}")(pid, defaults)
            assert result == 0, f"cuCheckpointProcess{step} failed with {result}"
        print("result", name, time.perf_counter() - start)


if __name__ == "__main__":
    main()
