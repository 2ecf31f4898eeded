"""Compiles exported kernels for the C tests, and runs them where the host can.

usage: runner.py LANGUAGE

It first answers "ok", or says what is missing. Each line of input is then a launch, of the file
`source` in the working folder:

    ENTRY GRID_X GRID_Y GRID_Z BLOCK_X BLOCK_Y BLOCK_Z ARGUMENT...

An argument is BYTES=BITS for a scalar, or the name of a file that holds a buffer and is rewritten.
The answer is one line: "ok", or what went wrong. CUDA C is only compiled, to the file `ptx`.
"""

import ctypes
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

GUARD = b"\xff" * 4096  # a NaN of every type, on each side of a buffer

# What WebGPU promises. The device is held to them, whatever the adapter could do.
WEBGPU_LIMITS = {
    "max-compute-invocations-per-workgroup": 256,
    "max-compute-workgroup-size-x": 256,
    "max-compute-workgroup-size-y": 256,
    "max-compute-workgroup-size-z": 64,
    "max-compute-workgroup-storage-size": 16384,
    "max-compute-workgroups-per-dimension": 65535,
    "max-storage-buffers-per-shader-stage": 8,
}


@dataclass
class Launch:
    entry: str
    source: str
    grid: list[int]
    block: list[int]
    arguments: list[bytes | bytearray]  # scalars, and buffers between their guards

    @property
    def buffers(self) -> list[bytearray]:
        return [each for each in self.arguments if isinstance(each, bytearray)]

    @property
    def scalars(self) -> bytes:
        """As one struct, each aligned to its size."""
        packed = b""
        for each in self.arguments:
            if isinstance(each, bytes):
                packed += bytes(-len(packed) % len(each)) + each
        return packed + bytes(-len(packed) % 16)


Runner = Callable[[Launch], None]


def compiler(name: str, *options: str) -> Callable[..., None]:
    program = shutil.which(name) or shutil.which(name, path="/usr/local/cuda/bin")
    if not program:
        raise FileNotFoundError(f"{name} is not installed")

    def run(*more: str) -> None:
        done = subprocess.run([program, *options, *more], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)

    return run


def open_cuda() -> Runner:
    nvcc = compiler("nvcc", "-x", "cu", "-ptx", "-arch=sm_90", "-Werror", "all-warnings")
    return lambda _: nvcc("source", "-o", "ptx")


def open_hip() -> Runner:
    hipcc = compiler("hipcc", "--offload-arch=gfx906", "--genco", "-O1", "-Wall", "-Werror")

    def run(launch: Launch) -> None:
        Path("source.hip").write_text(launch.source)
        hipcc("source.hip", "-o", "code")
        if launch.entry.encode() not in Path("code").read_bytes():
            raise RuntimeError("the code object lacks the entry point")

    return run


def open_metal() -> Runner:
    shim = Path(__file__).resolve().parent / "metal"
    options = ["-x", "c++", "-std=c++17", "-shared", "-fPIC", "-Wall", "-Werror", f"-I{shim}"]
    cxx = compiler("g++", *options, "-Wno-attributes", "-Wno-unused-function")

    def run(launch: Launch) -> None:
        Path("source.cpp").write_text(f"{launch.source}SHIM_LAUNCHER({launch.entry})\n")
        with tempfile.NamedTemporaryFile(dir=".", suffix=".so") as library:
            cxx("source.cpp", "-o", library.name)
            start = ctypes.CDLL(library.name).launch
        start.restype = ctypes.c_bool
        memory = [(ctypes.c_char * len(each)).from_buffer(each) for each in launch.buffers]
        scalars = ctypes.create_string_buffer(launch.scalars)
        pointers = [ctypes.addressof(each) + len(GUARD) for each in memory]
        bound = (ctypes.c_void_p * (len(pointers) + 1))(*pointers, ctypes.addressof(scalars))
        sizes = ctypes.c_uint * 3
        if not start(bound, sizes(*launch.grid), sizes(*launch.block)):
            raise RuntimeError("only some threads of a block came to a barrier")

    return run


def open_opencl() -> Runner:
    import pyopencl as cl

    device = cl.get_platforms()[0].get_devices()[0]
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    warnings.simplefilter("error", cl.CompilerWarning)

    def run(launch: Launch) -> None:
        program = cl.Program(context, launch.source).build("-cl-std=CL1.2", cache_dir=False)
        kernel = cl.Kernel(program, launch.entry)
        held = []
        for index, each in enumerate(launch.arguments):
            if isinstance(each, bytes):
                kernel.set_arg(index, each)
                continue
            whole = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each)
            held.append((each, whole, whole[len(GUARD) :]))
            kernel.set_arg(index, held[-1][2])
        threads = [blocks * size for blocks, size in zip(launch.grid, launch.block, strict=True)]
        cl.enqueue_nd_range_kernel(queue, kernel, threads, launch.block)
        for each, whole, _ in held:
            cl.enqueue_copy(queue, each, whole)

    return run


def open_wgsl() -> Runner:
    import wgpu

    device = wgpu.gpu.request_adapter_sync().request_device_sync(required_limits=WEBGPU_LIMITS)
    usage = wgpu.BufferUsage

    def run(launch: Launch) -> None:
        module = device.create_shader_module(code=launch.source)
        pipeline = device.create_compute_pipeline(
            layout="auto", compute={"module": module, "entry_point": launch.entry}
        )
        held = [
            device.create_buffer_with_data(data=each, usage=usage.STORAGE | usage.COPY_SRC)
            for each in launch.buffers
        ]
        bound = [
            {"buffer": each, "offset": len(GUARD), "size": each.size - len(GUARD)} for each in held
        ]
        if launch.scalars:
            scalars = device.create_buffer_with_data(data=launch.scalars, usage=usage.UNIFORM)
            bound.append({"buffer": scalars})
        entries = [{"binding": index, "resource": each} for index, each in enumerate(bound)]
        group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(*launch.grid)
        compute.end()
        device.queue.submit([encoder.finish()])
        for each, buffer in zip(launch.buffers, held, strict=True):
            each[:] = device.queue.read_buffer(buffer)

    return run


def read_argument(word: str) -> bytes | bytearray:
    if "=" in word:
        size, bits = map(int, word.split("="))
        return (bits % (1 << 8 * size)).to_bytes(size, "little")
    data = Path(word).read_bytes()
    return bytearray(GUARD + data + GUARD[: -len(data) % 4] + GUARD)


def serve(run: Runner, line: str) -> None:
    entry, *words = line.split()
    sizes, names = [int(word) for word in words[:6]], words[6:]
    arguments = [read_argument(name) for name in names]
    run(Launch(entry, Path("source").read_text(), sizes[:3], sizes[3:], arguments))
    for name, each in zip(names, arguments, strict=True):
        if isinstance(each, bytearray):
            end = len(GUARD) + Path(name).stat().st_size
            if (each[: len(GUARD)] + each[end:]).strip(b"\xff"):
                raise RuntimeError(f"the kernel wrote outside {name}")
            Path(name).write_bytes(each[len(GUARD) : end])


def answer(error: Exception | None) -> None:
    print(
        " ".join(f"{type(error).__name__}: {error}".split())[:2000] if error else "ok", flush=True
    )


def main() -> None:
    openers = {
        "cuda": open_cuda,
        "hip": open_hip,
        "metal": open_metal,
        "opencl": open_opencl,
        "wgsl": open_wgsl,
    }
    opener = openers[sys.argv[1]]
    try:
        run = opener()
    except Exception as error:
        answer(error)
        return
    answer(None)
    for line in sys.stdin:
        try:
            serve(run, line)
            answer(None)
        except Exception as error:
            answer(error)


if __name__ == "__main__":
    main()
