"""How a tensor is asked for its memory. The compiled part reads the capsule that it gives."""

from __future__ import annotations

import sys
from typing import Any

HOST: tuple[int, int] = (1, 0)
"""DLPack's type and number of a device, for ordinary memory."""

# The last two are host memory that a GPU's driver has pinned.
_HOST_TYPES = {1, 3, 11}
_DEVICE_NAMES = {
    2: "CUDA", 4: "OpenCL", 7: "Vulkan", 8: "Metal", 9: "VPI", 10: "ROCm", 12: "extension", 13: "CUDA (managed)",
    14: "oneAPI", 15: "WebGPU", 16: "Hexagon", 17: "MAIA", 18: "Trainium",
}


def require_host(device_type: int, number: int, name: str) -> None:
    if device_type not in _HOST_TYPES:
        device = _DEVICE_NAMES.get(device_type, f"DLPack type {int(device_type)}")
        raise _not_in_host_memory(name, f"{device} device {number}")


def _not_in_host_memory(name: str, device: str) -> ValueError:
    return ValueError(f"{name} is on {device}, and uvrdma reaches only host memory")


def take_capsule(tensor: Any, name: str) -> object:
    torch: Any = sys.modules.get("torch")
    if isinstance(tensor, getattr(torch, "Tensor", ())):
        if not tensor.is_cpu:
            raise _not_in_host_memory(name, f"the device {tensor.device}")
        tensor = _detach(torch, tensor, name)
    elif hasattr(tensor, "__dlpack_device__"):
        device_type, number = tensor.__dlpack_device__()
        require_host(device_type, number, name)
    try:
        return tensor.__dlpack__(max_version=(1, 1), copy=False)
    except TypeError:  # it is older than DLPack 1.0
        return tensor.__dlpack__()


def _detach(torch: Any, tensor: Any, name: str) -> Any:
    """PyTorch exports no parameter as it is. It does export two kinds of tensor whose memory lacks their values."""
    if tensor.is_neg():
        raise ValueError(f"{name} is negated only by a flag: use resolve_neg()")
    if tensor.layout is torch.strided and tensor.untyped_storage().nbytes() == 0 and tensor.numel() > 0:
        raise ValueError(f"{name} has no memory, since its storage was freed")
    return tensor.detach()
