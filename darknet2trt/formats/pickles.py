"""Reads a pickle as data. Nothing that it names is imported or called.

`pickle.Unpickler` is not used even with `find_class` replaced, because a few bytes can still make
it allocate gigabytes, or hash a key that is nested deeply enough to crash the interpreter.
"""

import pickletools
from dataclasses import dataclass, field
from typing import IO, Any


@dataclass(eq=False)
class Call:
    """An object that the pickle wanted `function` to make, such as `collections.Counter`."""

    function: str
    arguments: tuple[Any, ...] = field(default=(), repr=False)
    items: dict[str, Any] = field(default_factory=dict, repr=False)


@dataclass
class Pickle:
    value: Any = None
    names: set[str] = field(default_factory=set)
    """The functions and classes that it refers to. In `value` each is its name, as text."""
    references: list[Any] = field(default_factory=list)
    """Its persistent ids. In `value` each stands for the object that it identifies."""


_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_LITERALS = frozenset(
    op.name
    for op in pickletools.opcodes
    if op.arg and len(op.stack_after) == 1 and op.stack_after[0] is not pickletools.anyobject
)


def read_pickle(file: IO[bytes]) -> Pickle:
    """Raises `ValueError`, `LookupError` or `TypeError` if it is damaged."""
    result = Pickle()
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[int, Any] = {}

    def pop(count: int | None = None) -> list[Any]:
        """The top `count` values, or those above the last mark."""
        start = marks.pop() if count is None else len(stack) - count
        values, stack[start:] = stack[start:], []
        return values

    argument: Any
    for op, argument, _ in pickletools.genops(file):
        match op.name:
            case name if name in _LITERALS:
                stack.append(argument)
            case name if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case "PROTO" | "FRAME" | "STOP":
                pass
            case "MARK":
                marks.append(len(stack))
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "EMPTY_DICT":
                stack.append(Call("dict"))
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "TUPLE" | "FROZENSET":
                stack.append(tuple(pop()))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(pop(int(op.name[-1]))))
            case "APPEND" | "APPENDS" | "ADDITEMS":
                values = pop(1 if op.name == "APPEND" else None)
                if isinstance(stack[-1], list):
                    stack[-1] += values
            case "SETITEM" | "SETITEMS":
                values = pop(2 if op.name == "SETITEM" else None)
                pairs = zip(values[::2], values[1::2], strict=True)
                _expect(stack[-1], Call).items.update((k, v) for k, v in pairs if type(k) is str)
            case "GLOBAL" | "STACK_GLOBAL":
                parts = argument.split(" ") if op.name == "GLOBAL" else pop(2)
                stack.append(".".join(_expect(part, str)[:100] for part in parts))
                result.names.add(stack[-1])
            case "REDUCE" | "NEWOBJ":
                function, arguments = pop(2)
                stack.append(Call(_expect(function, str), _expect(arguments, tuple)))
            case "BUILD":
                stack.pop()  # An object's attributes, which no tensor needs.
            case "BINPERSID":
                result.references.append(stack[-1])
            case _:
                raise ValueError(f"the pickle instruction {op.name} is not supported")
    result.value = stack.pop()
    return result


def _expect(value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"a {type(value).__name__} stands where a {kind.__name__} belongs")
    return value
