"""How upstep compiles: once, to a cache, and saying so."""

import gc
import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import compile_extra
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from upstep import progress
from upstep.threads import check_interrupt

F = TypeVar("F", bound=Callable[..., Any])

_njit: Any = numba.njit  # its annotations leave out options that it takes

# Kernels work in memory that their caller owns. Without Numba's runtime they skip reference counts, which
# otherwise cost more than the search and make threads contend. Rewrites are for array expressions, which no
# kernel has, and take a tenth of the time to compile.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}
_IMPORT = re.compile(rb"^from (upstep[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: F, **options: Any) -> F:
    """Compile a function that Python calls.

    Numba's cache watches only the function's own file, though helpers and constants from others are
    compiled in. It names its files for the function, so the name carries a digest of them all.
    """
    name = function.__qualname__
    try:
        function.__qualname__ = f"{name}.{source_digest(function.__module__)}"
        compiled = _njit(function, cache=True, **_OPTIONS, **options)
    except (OSError, RuntimeError):  # there is no source, or no folder that can be written
        return cast(F, _njit(function, **_OPTIONS, **options))
    with suppress(OSError, AttributeError):  # with Numba switched off, there is no cache
        for file in Path(compiled.stats.cache_path).glob(f"*.{name}[.-]*.nb[ic]"):
            if function.__qualname__ not in file.name:
                file.unlink()
    return cast(F, compiled)


def source_digest(module: str) -> str:
    """Hash a module's source, and that of each module of upstep that it imports, however indirectly."""
    sources, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) in sys.modules and name not in sources:
            sources[name], imported = _read(name)
            waiting += imported
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:16]


@cache
def _read(name: str) -> tuple[bytes, list[str]]:
    """Return a module's source, and the names that it imports, some of which are modules."""
    module: Any = sys.modules[name]
    source, imported = module.__spec__.loader.get_data(module.__file__), []
    for package, members in _IMPORT.findall(source):
        imported += [package, *(package + b"." + member for member in re.findall(rb"\w+", members))]
    return source, [own.decode() for own in imported]


def vector_kernel(function: F) -> F:
    """Compile a kernel whose sums may be reordered, so that they use vector instructions."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz", "nnan", "arcp"})


def helper(function: F, inline: bool = False) -> F:
    """Let kernels call a function, which stays plain Python for everyone else.

    Numba would optimise it and make machine code of it, and do both again within each caller, all the way
    up. Here it is only translated, and the kernel does the rest once.
    """
    translated: dict[tuple[Any, ...], Any] = {}

    class Call(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            given = tuple(
                types.intp if isinstance(a, types.Integer) else types.unliteral(a) for a in arguments
            )
            if given not in translated:
                translated[given] = _translate(function, given, inline)
            return translated[given].signature

    infer_global(function, types.Function(Call))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own = translated[signature.args]
        context.add_linking_libs([own.library])
        return context.call_internal(builder, own.fndesc, signature, arguments)

    return function


def inlined(function: F) -> F:
    """Let kernels call a function that is too small, or called too often, to be worth a call."""
    return helper(function, inline=True)


class _Unfinished(JITCodeLibrary):
    """Code that is only ever linked into other code."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _translate(function: Any, arguments: tuple[Any, ...], inline: bool) -> Any:
    flags = ConfigStack().top().copy()  # those of the kernel that is being compiled
    flags.no_compile = flags.no_cpython_wrapper = True
    flags.forceinline, flags.release_gil = inline, False
    contexts = cpu_target.typing_context, cpu_target.target_context
    library = _Unfinished(contexts[1].codegen(), function.__name__)
    return compile_extra(*contexts, function, arguments, None, flags, {}, library)


class _Announcer(event.Listener):
    """Reports the outermost compilation of upstep's own code. Numba compiles under one lock."""

    def __init__(self) -> None:
        self.open: list[ExitStack] = []

    def on_start(self, started: event.Event) -> None:
        self.open.append(ExitStack())
        if len(self.open) == 1 and started.data["dispatcher"].py_func.__module__.startswith("upstep"):
            self.open[0].enter_context(progress.task(progress.COMPILING))
            if gc.isenabled():  # collecting Numba's garbage as it is made takes a tenth of the time
                gc.disable()
                self.open[0].callback(gc.enable)

    def on_end(self, ended: event.Event) -> None:
        self.open.pop().close()


class _Interrupter(event.Listener):
    """Lets a compilation on a pool's thread be abandoned between its passes."""

    def on_start(self, started: event.Event) -> None:
        check_interrupt()

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
event.register("numba:run_pass", _Interrupter())
