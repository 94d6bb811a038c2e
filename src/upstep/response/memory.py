"""Records that compiled code reaches through one pointer, declared so that type checkers can read them.

Numba passes each array as seven words, and copies them at every call. For a search with dozens of arrays
that took most of the time to compile, so here an array is one address, as in C. Nothing checks an index.
"""

import operator
from typing import Any, ClassVar, Generic, Protocol, TypeVar, get_args, get_origin

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

T = TypeVar("T")
R = TypeVar("R", bound="Record")

_SCALARS = {float: types.float64, int: types.intp, bool: types.boolean}


class Vector(Protocol[T]):
    """An array without a length. A vector of vectors is a matrix."""

    def __getitem__(self, index: int, /) -> T: ...
    def __setitem__(self, index: int, value: T, /) -> None: ...


class Record:
    """Annotate a subclass with fields: floats, ints, bools, vectors and other records.

    In compiled code, `Subclass(address)` is the record that lies there.
    """

    dtype: ClassVar[np.dtype]

    def __init__(self, address: int) -> None:
        raise TypeError("only compiled code can read a record from an address")

    def __init_subclass__(cls) -> None:
        cls.dtype = np.dtype([(name, _dtype(kind)) for name, kind in cls.__annotations__.items()], align=True)

        @type_callable(cls)
        def typed(context: Any) -> Any:
            return lambda address: _numba_type(cls)

        @lower_builtin(cls, types.Integer)
        def lowered(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    @classmethod
    def array(cls, rows: list[dict[str, Any]]) -> np.ndarray:
        """Return an array of these records. Fields that a row leaves out are zero."""
        return np.array([tuple(row.get(name, 0) for name in cls.__annotations__) for row in rows], cls.dtype)


class Memory(Generic[R]):
    """One record, and the arrays that its vectors point to. A dict gives the fields of a record inside it.

    A vector is given as an array, or as the shape of one whose contents do not matter yet.
    """

    def __init__(self, kind: type[R], **fields: Any) -> None:
        self._given = kind, fields
        self._kept: list[np.ndarray] = []
        self.arrays: dict[str, np.ndarray] = {}  # those of the outermost record
        whole = np.zeros(1, kind.dtype)
        self.fields, self.address = whole[0], self._keep(whole)
        self._fill(kind, self.fields, fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, self._given  # addresses mean nothing in a copy

    def _fill(self, kind: type[Record], record: Any, fields: dict[str, Any]) -> None:
        for name, value in fields.items():
            own = kind.__annotations__[name]
            if isinstance(value, dict):
                self._fill(own, record[name], value)
            elif get_origin(own) is Vector:
                array, record[name] = self._vector(get_args(own)[0], value)
                if record is self.fields:
                    self.arrays[name] = array
            else:
                record[name] = value

    def _vector(self, item: Any, value: Any) -> tuple[np.ndarray, int]:
        is_matrix = get_origin(item) is Vector
        dtype = _dtype(get_args(item)[0] if is_matrix else item)
        array = (
            np.empty(value, dtype) if isinstance(value, int | tuple) else np.ascontiguousarray(value, dtype)
        )
        address = self._keep(array)
        return array, self._keep(address + np.arange(len(array)) * array[:1].nbytes) if is_matrix else address

    def _keep(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return array.ctypes.data


def _rebuild(kind: type[R], fields: dict[str, Any]) -> Memory[R]:
    return Memory(kind, **fields)


def _dtype(kind: Any) -> np.dtype:
    return np.dtype(np.uintp if get_origin(kind) is Vector else kind)  # which finds a record's own dtype


class _Pointer(types.Type):
    """Numba's type for a record or a vector: its address."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        self.item = get_args(kind)[0] if get_origin(kind) is Vector else None
        super().__init__(repr(kind))


register_model(_Pointer)(models.OpaqueModel)


def _numba_type(kind: Any) -> Any:
    return _SCALARS[kind] if kind in _SCALARS else _Pointer(kind)


def _load(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    """Read a field or an item. A record is not read, but stays where it is."""
    if _dtype(kind).names:
        return address
    own = _numba_type(kind)
    return context.unpack_value(
        builder, own, builder.bitcast(address, context.get_data_type(own).as_pointer())
    )


def _store(context: Any, builder: Any, kind: Any, address: Any, value: Any, given: Any) -> Any:
    own = _numba_type(kind)
    value = context.cast(builder, value, given, own)
    if _dtype(kind).names:
        cgutils.raw_memmove(builder, address, value, cgutils.intp_t(1), _dtype(kind).itemsize)
    else:
        context.pack_value(
            builder, own, value, builder.bitcast(address, context.get_data_type(own).as_pointer())
        )
    return context.get_dummy_value()


def _field(builder: Any, record: Any, address: Any, name: str) -> tuple[Any, Any]:
    offset = cgutils.intp_t(record.kind.dtype.fields[name][1])
    return record.kind.__annotations__[name], builder.gep(address, [offset], inbounds=True)


def _item(builder: Any, vector: Any, address: Any, index: Any) -> tuple[Any, Any]:
    items = builder.bitcast(address, ir.ArrayType(cgutils.int8_t, _dtype(vector.item).itemsize).as_pointer())
    return vector.item, builder.bitcast(builder.gep(items, [index], inbounds=True), cgutils.voidptr_t)


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Pointer

    def generic_resolve(self, record: Any, name: str) -> Any:  # type: ignore[override]
        kind = None if record.item else record.kind.__annotations__.get(name)
        return kind and _numba_type(kind)


@infer_global(operator.getitem)
@infer_global(operator.setitem)
class _Items(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        if not (isinstance(vector := arguments[0], _Pointer) and vector.item):
            return None
        item = _numba_type(vector.item)
        return item(vector, types.intp) if len(arguments) == 2 else types.none(vector, types.intp, item)


@lower_getattr_generic(_Pointer)
def _get_field(context: Any, builder: Any, record: Any, address: Any, name: str) -> Any:
    return _load(context, builder, *_field(builder, record, address, name))


@lower_setattr_generic(_Pointer)
def _set_field(context: Any, builder: Any, call: Any, values: Any, name: str) -> Any:
    return _store(context, builder, *_field(builder, call.args[0], values[0], name), values[1], call.args[1])


@lower_builtin(operator.getitem, _Pointer, types.Integer)
def _get_item(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return _load(context, builder, *_item(builder, call.args[0], *values))


@lower_builtin(operator.setitem, _Pointer, types.Integer, types.Any)
def _set_item(context: Any, builder: Any, call: Any, values: Any) -> Any:
    return _store(context, builder, *_item(builder, call.args[0], *values[:2]), values[2], call.args[2])


@intrinsic
def _row_of(typing: Any, array: Any, index: Any) -> Any:
    def lowered(context: Any, builder: Any, call: Any, values: Any) -> Any:
        own = context.make_array(array)(context, builder, values[0])
        offset = builder.mul(values[1], builder.extract_value(own.strides, 0))
        return builder.gep(builder.bitcast(own.data, cgutils.voidptr_t), [offset])

    vectors = {types.float64: Vector[float], types.boolean: Vector[bool]}
    return (_Pointer(vectors[array.dtype])(array, types.intp), lowered) if array.layout == "C" else None


# In compiled code, `row_of(array, index)` is `array[index]` of a C-ordered array, as a flat vector.
row_of: Any = _row_of
