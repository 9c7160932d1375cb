"""Calls cuBLAS, cuFFT and cuDNN through PyTorch."""

import ctypes
from pathlib import Path

import torch
from common import version
from torch_common import digest_tensors, start


def loaded_version(library: str, get_property: str) -> str:
    """Asks the very copy that this process has mapped."""
    words = Path("/proc/self/maps").read_text().split()
    function = getattr(ctypes.CDLL(next(word for word in words if f"/{library}.so" in word)), get_property)
    parts = [ctypes.c_int() for _ in ("major", "minor", "patch")]
    for index, part in enumerate(parts):
        assert function(index, ctypes.byref(part)) == 0
    return ".".join(str(part.value) for part in parts)


def use_cublas() -> None:
    for dtype in (torch.float64, torch.float32, torch.float16):
        a, b = (torch.randn(3, 700, 700, dtype=dtype, device="cuda") for _ in range(2))
        digest_tensors(f"cublas.{dtype}", a[0] @ b[0], a @ b, torch.nn.functional.linear(a[0], b[0], b[1, 0]))
    version("cuBLAS", loaded_version("libcublas", "cublasGetProperty"))


def use_cufft() -> None:
    for shape in ((1 << 20,), (1009,), (360, 512)):
        spectrum = torch.fft.rfftn(torch.randn(shape, device="cuda"))
        digest_tensors(f"cufft.{shape[0]}", spectrum, torch.fft.irfftn(spectrum))
    version("cuFFT", loaded_version("libcufft", "cufftGetProperty"))


def use_cudnn() -> None:
    images = torch.randn(8, 32, 56, 56, device="cuda", requires_grad=True)
    assert torch.backends.cudnn.is_acceptable(images)
    layers = torch.nn.Sequential(torch.nn.Conv2d(32, 64, 3), torch.nn.BatchNorm2d(64)).to("cuda")
    features = layers(images)
    digest_tensors(
        "cudnn", features, *torch.autograd.grad(features.sin().sum(), [images, *layers.parameters()])
    )
    version("cuDNN", torch.backends.cudnn.version())


def main() -> None:
    start()
    use_cublas()
    use_cufft()
    use_cudnn()


if __name__ == "__main__":
    main()
