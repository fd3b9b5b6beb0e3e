"""How each library is spelled in a reproducer."""

from dataclasses import replace

from opgen.backends.base import Dialect

_TORCH_HELPERS = {
    "strided": '''\
def strided(values, strides, offset, size):
    """`values`, laid out in a larger buffer that is otherwise full of 77."""
    buffer = torch.full((size,), 77.0, device=values.device).to(values.dtype)
    return buffer.as_strided(values.shape, strides, offset).copy_(values)
''',
    "whole_buffer": """\
def whole_buffer(tensor):
    return tensor.detach().new_empty(0).set_(tensor.untyped_storage())
""",
    "parts": """\
def parts(tensor):
    if tensor.is_sparse:
        return [tensor._values(), tensor._indices()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.values(), tensor.crow_indices(), tensor.col_indices()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.values(), tensor.ccol_indices(), tensor.row_indices()]
    return [tensor.values() if tensor.is_nested else tensor]
""",
    "raw": """\
def raw(tensor):
    plain = tensor.int_repr() if tensor.is_quantized else tensor.detach().resolve_conj()
    return plain.new_empty(plain.numel()).copy_(plain.flatten()).view(torch.uint8).tolist()
""",
    "layout": """\
def layout(tensor):
    storage = tensor.untyped_storage()
    where = storage.data_ptr(), storage.nbytes(), tensor.storage_offset()
    return tensor.shape, tensor.stride(), tensor.dtype, where
""",
    "shares_memory": """\
def shares_memory(first, second):
    a, b = first.untyped_storage(), second.untyped_storage()
    ends = a.data_ptr() + a.nbytes(), b.data_ptr() + b.nbytes()
    return a._cdata == b._cdata or max(a.data_ptr(), b.data_ptr()) < min(ends)
""",
    "elements": """\
def elements(tensor):
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    wide = torch.complex128 if tensor.is_complex() else torch.float64
    floating = tensor.is_complex() or tensor.is_floating_point()
    return (tensor.to(wide) if floating else tensor).numpy(force=True).copy()
""",
    "random_state": """\
def random_state():
    devices = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    return [state.tolist() for state in (torch.get_rng_state(), *devices)]
""",
    "generator_state": """\
def generator_state(generator):
    return generator.get_state().tolist()
""",
    "moved_to": '''\
def moved_to(memory, tensor):
    """A tensor laid out as `tensor` is, in `memory`."""
    flat = torch.frombuffer(memory, dtype=tensor.dtype)
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
''',
}

_TORCH_FORMS = {
    "conjugate": "{}.conj()",
    "parameter": "torch.nn.Parameter({})",
    "sparse_coo": "{}.to_sparse()",
    "sparse_csr": "{}.to_sparse_csr()",
    "sparse_csc": "{}.to_sparse_csc()",
    "quint8": "torch.quantize_per_tensor({}, 0.05, 64, torch.quint8)",
    "qint8": "torch.quantize_per_tensor({}, 0.05, 0, torch.qint8)",
    "nested": "torch.nested.nested_tensor(list({}))",
}


def torch_dialect(device: str) -> Dialect:
    placed = "" if device == "cpu" else f', device="{device}"'
    return Dialect(
        imports=("import torch",),
        tensor=f"torch.tensor({{values}}, dtype=torch.{{dtype}}{placed})",
        expand="{tensor}.expand({shape})",
        constants={
            "ScalarType": "torch.{}",
            "Layout": "torch.{}",
            "MemoryFormat": "torch.{}",
            "QScheme": "torch.{}",
            "Device": f'torch.device("{device}")',
            "Generator": f'torch.Generator("{device}").manual_seed(0)',
            "Storage": f"torch.zeros(64{placed}).untyped_storage()",
        },
        forms=_TORCH_FORMS,
        helpers=_TORCH_HELPERS,
        context="torch.inference_mode()",
    )


_NUMPY_HELPERS = {
    "strided": '''\
def strided(values, strides, offset, size):
    """`values`, laid out in a larger buffer that is otherwise full of 77."""
    buffer, step = np.full(size, 77, values.dtype), values.itemsize
    steps = [stride * step for stride in strides]
    array = np.ndarray(values.shape, values.dtype, buffer, offset * step, steps)
    array[...] = values
    return array
''',
    "expanded": """\
def expanded(array, shape):
    offset = array.ctypes.data - array.base.ctypes.data
    return np.ndarray(shape, array.dtype, array.base, offset, array.strides)
""",
    "whole_buffer": """\
def whole_buffer(array):
    return array if array.base is None else whole_buffer(array.base)
""",
    "raw": """\
def raw(array):
    return list(array.tobytes())
""",
    "layout": """\
def layout(array):
    return array.shape, array.strides, array.dtype, array.ctypes.data
""",
    "shares_memory": """\
def shares_memory(first, second):
    a, b = (x.base if isinstance(x.base, np.ndarray) else x for x in (first, second))
    return a is b or np.may_share_memory(a, b)
""",
    "elements": """\
def elements(array):
    return np.array(array)
""",
    "random_state": """\
def random_state():
    return [np.array(part).tolist() for part in np.random.get_state()]
""",
    "generator_state": """\
def generator_state(generator):
    return repr(generator.bit_generator.state)
""",
    "moved_to": '''\
def moved_to(memory, array):
    """An array laid out as `array` is, in `memory`."""
    offset = array.ctypes.data - whole_buffer(array).ctypes.data
    return np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
''',
}

NUMPY = Dialect(
    imports=("import numpy as np",),
    tensor='np.array({values}, dtype="{dtype}")',
    expand="expanded({tensor}, {shape})",
    constants={
        "ScalarType": 'np.dtype("{}")',
        **dict.fromkeys(("Layout", "MemoryFormat", "QScheme"), '"{}"'),
        "Device": '"cpu"',
        "Generator": "np.random.default_rng(0)",
    },
    forms={},
    helpers=_NUMPY_HELPERS,
)

_CUPY_HELPERS = {
    "strided": '''\
def strided(values, strides, offset, size):
    """`values`, laid out in a larger buffer that is otherwise full of 77."""
    buffer, step = cupy.full(size, 77, values.dtype), values.itemsize
    start, steps = buffer.data + offset * step, tuple(s * step for s in strides)
    array = cupy.ndarray(values.shape, values.dtype, start, steps)
    array[...] = values
    return array
''',
    "expanded": """\
def expanded(array, shape):
    return cupy.ndarray(shape, array.dtype, array.data, array.strides)
""",
    "whole_buffer": """\
def whole_buffer(array):
    memory = array.data.mem
    start = cupy.cuda.MemoryPointer(memory, 0)
    return cupy.ndarray((memory.size // array.itemsize,), array.dtype, start)
""",
    "layout": """\
def layout(array):
    return array.shape, array.strides, array.dtype, array.data.ptr
""",
    "shares_memory": """\
def shares_memory(first, second):
    return first.data.mem is second.data.mem
""",
    "elements": """\
def elements(array):
    return np.array(cupy.asnumpy(array))
""",
}

CUPY = replace(
    NUMPY,
    imports=("import cupy", "import numpy as np"),
    tensor='cupy.array({values}, dtype="{dtype}")',
    constants={**NUMPY.constants, "Device": '"cuda"', "Generator": "cupy.random.default_rng(0)"},
    helpers=_NUMPY_HELPERS | _CUPY_HELPERS,
)
