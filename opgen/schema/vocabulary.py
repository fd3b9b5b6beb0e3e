"""The words of the schema language."""

from types import ModuleType

TYPES = frozenset(
    {"Tensor", "Scalar", "int", "SymInt", "float", "complex", "bool", "SymBool", "str"}
    | {"ScalarType", "Layout", "MemoryFormat", "QScheme", "Device", "DeviceIndex", "Stream"}
    | {"Storage", "Generator", "Dimname", "ConstQuantizerPtr", "Capsule", "None", "NoneType"}
    | {"Any", "AnyEnumType", "AnyClassType"}
)

# How many type parameters each container takes; None is one or more.
CONTAINERS = {"Dict": 2, "Union": None, "Future": 1, "RRef": 1, "Await": 1}

DICT_KEYS = frozenset(
    {"str", "int", "SymInt", "float", "complex", "bool", "Tensor", "Device", "Any"}
)

CLASS_PREFIX = "__torch__.torch.classes."

# How the runtime prints every opaque type, though no declaration may say so.
OPAQUE = "PyObject"

# Attributes of every namespace in `torch.ops`, which would hide an op of that name.
RESERVED_NAMES = frozenset({*dir(ModuleType), "__getattr__", "__module__", "__name__"})

DTYPE_SYMBOLS = frozenset(
    {"bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"}
    | {"short", "int", "long", "half", "float", "double", "bfloat16", "float16", "float32"}
    | {"float64", "chalf", "cfloat", "cdouble", "complex32", "complex64", "complex128"}
    | {"qint8", "quint8", "qint32", "quint4x2", "quint2x4"}
    | {"float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"}
)

# The dtypes that have two names.
DTYPE_ALIASES = {
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "float16": "half",
    "float32": "float",
    "float64": "double",
    "complex32": "chalf",
    "complex64": "complex",
    "cfloat": "complex",
    "complex128": "cdouble",
}

# The words that any integer-like argument may have as its default, with their values.
SYMBOLS = {"Mean": 1, "long": 4, "float": 6, "complex": 9, "strided": 0, "contiguous_format": 0}

# What people write, coming from C++ or Python, and what a schema calls it.
RESPELLINGS = {
    "double": "float",
    "int64_t": "int",
    "long": "int",
    "size_t": "int",
    "SymFloat": "float",
    "IntArrayRef": "int[]",
    "TensorList": "Tensor[]",
    "List": "TYPE[]",
    "vector": "TYPE[]",
    "Tuple": "(TYPE, TYPE)",
    "tuple": "(TYPE, TYPE)",
    "Optional": "TYPE?",
    "optional": "TYPE?",
    "dtype": "ScalarType",
    "Number": "Scalar",
    "string": "str",
    "boolean": "bool",
    "void": "()",
    "true": "True",
    "false": "False",
    "nullptr": "None",
    "nullopt": "None",
}


def is_type_variable(name: str) -> bool:
    """The runtime reads any unknown lower-case word as a type variable, as in `t[]`."""
    return name[:1].islower() and name not in TYPES
