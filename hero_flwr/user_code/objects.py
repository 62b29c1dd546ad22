"""A method, a model or a mod that is passed as a Python object, as one that a notebook defines.

In settings it goes by `object:NAME`. It has no file, so its digest is taken from its bytecode and values, and it
reaches Ray's workers by value. It is never written to disk: to resume, the program passes it again.
"""

import dis
import functools
import hashlib
import inspect
import io
import sys
import types
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hero_flwr.errors import InputError
from hero_flwr.user_code.finding import is_local

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(Ellipsis))
_LAYOUT = ("NOP", "RESUME", "EXTENDED_ARG")
"""Instructions that come and go with line breaks."""


class Held:
    """An object, and what its code consists of. It pickles as a whole, once, however often it is sent."""

    def __init__(self, name: str, value: Any) -> None:
        walk = _Walk()
        self.name, self.value = name, value
        self.digest = hashlib.sha256(walk.describe(value).encode()).hexdigest()[:16]
        self.classes = {f"{cls.__module__}:{cls.__qualname__}": cls for cls in walk.own if isinstance(cls, type)}
        self.imports = sorted(walk.imports)
        """The modules that its functions import when they are called."""
        self._sources, self._modules, self._token = walk.own, walk.modules, uuid.uuid4().hex
        self._packed = b""

    def text(self) -> bytes:
        """For the run's copy of the code: the digest, below whatever source Python still has, as comments."""
        parts = []
        for item in self._sources:
            with suppress(OSError, TypeError, SyntaxError):
                parts.append(inspect.getsource(item))
        whole = [part for part in dict.fromkeys(parts) if not any(part != other and part in other for other in parts)]
        lines = "".join(f"# {line}\n" for part in whole for line in [*part.replace("\0", "").splitlines(), ""])
        return f"#\n#\n{lines}DIGEST = {self.digest!r}\n".encode(errors="replace")

    def pack(self) -> bytes:
        self._packed = self._packed or self._pickled()
        return self._packed

    def _pickled(self) -> bytes:
        import cloudpickle

        class Pickler(cloudpickle.Pickler):
            def reducer_override(self, item: Any) -> Any:
                if isinstance(item, functools.cached_property):  # it holds a lock
                    return _cached_property, (item.func, item.attrname)
                return super().reducer_override(item)

        buffer = io.BytesIO()
        local = [
            module for module in self._modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()
        ]
        try:
            for module in local:  # a worker would import the file as it is now, and not as it was imported here
                cloudpickle.register_pickle_by_value(module)
            Pickler(buffer).dump((self.name, self.value, self.classes, self.digest))
        except Exception as error:
            raise InputError(
                f"{self.name} cannot be sent to Ray's workers ({type(error).__name__}: {error}). It may not refer to "
                "an open file, a lock or a generator. Create those inside a hook, or set engine.name=inprocess."
            ) from None
        finally:
            for module in local:
                with suppress(ValueError):
                    cloudpickle.unregister_pickle_by_value(module)
        return buffer.getvalue()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpacked, (self._token, self.pack())


@functools.lru_cache(maxsize=64)
def _unpacked(token: str, packed: bytes) -> Held:
    """These bytes come from the process that started this worker, through Ray, as the ClientApp itself does."""
    import pickle

    held = object.__new__(Held)
    held.name, held.value, held.classes, held.digest = pickle.loads(packed)
    vars(held).update(_packed=packed, _token=token)
    return held


def _cached_property(function: Any, name: str | None) -> Any:
    made = functools.cached_property(function)
    made.attrname = name
    return made


def _is_users(module: types.ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    file = vars(module).get("__file__")
    return bool(file) and str(file).endswith(".py") and is_local(Path(str(file)).resolve())


class _Walk:
    """Describes all that an object's behaviour depends on. What is installed is described by its name alone."""

    def __init__(self) -> None:
        self.own: list[Any] = []
        self.imports: set[str] = set()
        self.modules: set[types.ModuleType] = set()
        self._seen: dict[int, tuple[Any, str]] = {}

    def describe(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return ascii(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = (value, "itself")  # holding the value keeps its id its own
            self._seen[id(value)] = (value, hashlib.sha256(self._content(value).encode()).hexdigest())
        return self._seen[id(value)][1]

    def _each(self, values: Iterable[Any]) -> str:
        return f"[{','.join(map(self.describe, values))}]"

    def _content(self, value: Any) -> str:
        torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
        if type(value) in (list, tuple):
            return type(value).__name__ + self._each(value)
        if type(value) is dict:
            return "dict" + self._each(value.items())
        if isinstance(value, set | frozenset):
            return f"set{sorted(map(self.describe, value))}"
        if torch and isinstance(value, torch.Tensor):
            data = value.detach().to_dense().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
            return f"{value.dtype}{value.shape}{value.requires_grad}{hashlib.sha256(data).hexdigest()}"
        if numpy and isinstance(value, numpy.ndarray):
            data = self._each(value.flat) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).hexdigest()
            return f"{value.dtype}{value.shape}{data}"
        if isinstance(value, types.ModuleType):
            return value.__name__
        if isinstance(value, type | types.FunctionType):
            return self._definition(value)
        if isinstance(value, staticmethod | classmethod | functools.cached_property | property):
            return self._each(getattr(value, part, None) for part in ("__func__", "func", "fget", "fset"))
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:  # a lock or an open file
            return self.describe(type(value))
        if isinstance(reduced, str):
            return reduced
        return self._each([*reduced[:3], *(list(items or ()) for items in reduced[3:5])])

    def _definition(self, item: Any) -> str:
        module = sys.modules.get(item.__module__)
        if not _is_users(module) and "<" not in item.__qualname__:
            return f"{item.__module__}:{item.__qualname__}"
        if _is_users(module):
            self.own.append(item)
            self.modules |= {module} if module and module.__name__ != "__main__" else set()
        if isinstance(item, type):
            members = {name: member for name, member in vars(item).items() if _is_written(name, member)}
            fields = vars(item).get("__pydantic_fields__", {})
            settings = [(name, field.default, repr(field.annotation), field.metadata) for name, field in fields.items()]
            return self._each(
                [item.__qualname__, item.__bases__, sorted(members.items(), key=lambda m: m[0]), settings]
            )
        names: set[str] = set()
        instructions = self._instructions(item.__code__, names)
        cells = []
        for cell in item.__closure__ or ():
            with suppress(ValueError):  # a name that is not bound yet
                cells.append(cell.cell_contents)
        used = [item.__globals__[name] for name in sorted(_globals_of(item.__code__)) if name in item.__globals__]
        reached = [*cells, *used] if _is_users(module) else cells
        for held in reached:  # the list grows by what is read from the user's modules
            if isinstance(held, types.ModuleType) and _is_users(held) and sum(held is other for other in reached) == 1:
                self.modules |= {held} if held.__name__ != "__main__" else set()
                found = [vars(held)[name] for name in sorted(names) if name in vars(held)]
                reached += [one for one in found if not any(one is other for other in reached) or type(one) in _PLAIN]
        return self._each([instructions, item.__defaults__, item.__kwdefaults__, reached])

    def _instructions(self, code: types.CodeType, names: set[str]) -> list[Any]:
        steps = [step for step in dis.get_instructions(code) if step.opname not in _LAYOUT]
        names.update(code.co_names)
        listed: list[Any] = [code.co_varnames, code.co_argcount, code.co_kwonlyargcount]
        for step in steps:
            argument = step.argval
            if step.opcode in dis.hasjrel:
                argument = sum(other.offset < step.argval for other in steps)
            elif step.opcode in dis.hasconst:
                argument = code.co_consts[step.arg or 0]
            if isinstance(argument, types.CodeType):
                argument = self._instructions(argument, names)
            if step.opname == "IMPORT_NAME":
                self.imports.add(argument)
            if step.opname == "IMPORT_FROM":
                self.imports |= {f"{module}.{argument}" for module in self.imports & set(code.co_names)}
            listed.append((step.opname, argument))
        return listed


def _globals_of(code: types.CodeType) -> set[str]:
    inner = (_globals_of(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    loads = {step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return loads.union(*inner)


def _is_written(name: str, member: Any) -> bool:
    """Whether a class's member is the user's, and not a record that Python or pydantic adds, sooner or later."""
    if name.startswith("__"):
        return isinstance(member, types.FunctionType) and not member.__module__.startswith("pydantic")
    return not name.startswith(("_abc_", "model_config", "model_post_init"))
