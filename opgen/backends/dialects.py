"""How each array library spells a tensor and a constant in Python source."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from opgen.dtypes import DTYPES
from opgen.emulator import torch_device


@dataclass(frozen=True)
class Dialect:
    """Templates with `str.format` fields, from which both live values and reproducers are made.

    `helpers` are modules of `opgen.repro.helpers`; a later one overrides an earlier one.
    `needs` has the import that a script needs if it uses some word.
    """

    imports: tuple[str, ...]
    tensor: str
    expand: str
    constants: Mapping[str, str]
    layouts: Mapping[str, str]
    helpers: tuple[str, ...]
    needs: Mapping[str, str] = field(default_factory=dict)


_TORCH_LAYOUTS = {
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
    is_emulated = device != "cpu" and torch_device.is_enabled()
    enabling = [torch_device.enabling_source()] if is_emulated else []
    return Dialect(
        imports=("import torch", *enabling),
        tensor=f"torch.tensor({{values}}, dtype=torch.{{dtype}}{placed})",
        expand="{tensor}.expand({shape})",
        constants={
            **dict.fromkeys(("ScalarType", "Layout", "MemoryFormat", "QScheme"), "torch.{}"),
            "Device": f'torch.device("{device}")',
            "Generator": f'torch.Generator("{device}").manual_seed(0)',
            "Storage": f"torch.zeros(64{placed}).untyped_storage()",
        },
        layouts=_TORCH_LAYOUTS,
        helpers=("common", "for_torch", "for_emulator") if is_emulated else ("common", "for_torch"),
    )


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
    layouts={},
    helpers=("common", "for_numpy"),
    needs={name: "import ml_dtypes" for name, dtype in DTYPES.items() if not dtype.in_numpy},
)

CUPY = replace(
    NUMPY,
    imports=("import cupy", "import numpy as np"),
    tensor='cupy.array({values}, dtype="{dtype}")',
    constants={**NUMPY.constants, "Device": '"cuda"', "Generator": "cupy.random.default_rng(0)"},
    helpers=(*NUMPY.helpers, "for_cupy"),
)
