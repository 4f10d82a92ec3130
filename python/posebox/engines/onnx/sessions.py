"""Starting ONNX Runtime on a device."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from posebox.engines.devices import CPU, check_device, gpu_index
from posebox.errors import PoseboxError
from posebox.parallel import workers

_CUDA = "CUDAExecutionProvider"
_FATAL = 4  # ONNX Runtime prints nothing less severe; its errors are raised all the same


def has_cuda() -> bool:
    """Whether this build of ONNX Runtime, which is then onnxruntime-gpu, can use an NVIDIA GPU."""
    return _CUDA in onnxruntime.get_available_providers()


def _threads() -> int:
    """ONNX Runtime would count the machine's cores, and not those that this process may use."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(workers(), int(limit)) if limit.isdecimal() and int(limit) else workers()


def open_session(
    model: bytes, device: str | None, threads: int | None = None
) -> onnxruntime.InferenceSession:
    """A GPU that was asked for must work; with no request, the CPU is the fallback."""
    check_device(device)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL
    options.enable_mem_pattern = False  # it would keep a plan for every size of input
    options.enable_cpu_mem_arena = False  # inputs of many sizes would break it into pieces, and make it grow
    options.intra_op_num_threads = threads or _threads()
    # Several threads may call at once, and a helper that waited busily would take their cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list = ["CPUExecutionProvider"]
    if device != CPU and has_cuda():
        providers.insert(0, (_CUDA, {"device_id": gpu_index(device) or 0, "use_tf32": 0}))
    session = onnxruntime.InferenceSession(model, options, providers)
    if device not in (None, CPU) and _CUDA not in session.get_providers():
        cause = "ONNX Runtime cannot start on it" if has_cuda() else "onnxruntime-gpu is not installed"
        raise PoseboxError(f"the device {device} cannot be used by the onnx engine: {cause}")
    return session


@contextmanager
def explaining_failure(file: object) -> Iterator[None]:
    """Turn ONNX Runtime's failure to run the net in a file into an error that a command can report."""
    try:
        yield
    except (Fail, InvalidArgument, RuntimeException) as error:
        if "alloc" in str(error):
            raise MemoryError(f"{file}: the net needs more for an input of this size") from error
        raise PoseboxError(f"{file}: ONNX Runtime cannot run it: {error}") from error
