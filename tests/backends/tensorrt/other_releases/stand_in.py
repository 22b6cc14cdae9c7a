"""Stand-ins for the TensorRT objects that only its libraries can make.

A stand-in has just the attributes of its real class. It checks each call and assignment against the
signature that the bindings document, and gives a stand-in of the documented return type.
"""

import re

ANY = object()


class Bindings:
    """The module of the real bindings, with stand-ins for the builder, runtime and registry."""

    def __init__(self, module, answers):
        """`answers` gives, by attribute name, the results that callers act on."""
        self.module, self.answers, self.used = module, answers, set()

    def __getattr__(self, name):
        self.used.add(name)
        real = getattr(self.module, name)
        if name not in ("Builder", "Runtime", "get_plugin_registry"):
            return real

        def make(*args):
            if isinstance(real, type):
                self.call(real.__init__, (ANY, *args))
                return StandIn(self, real)
            self.call(real, args)  # Its documented return type is garbled.
            return StandIn(self, self.module.IPluginRegistry)

        return make

    def call(self, function, args, keywords=None):
        for parameters, returns in signatures(function):
            if self._binds(parameters, args, keywords or {}):
                kind = self._class(returns)
                return StandIn(self, kind) if kind else returns == "bool" or None
        raise TypeError(f"{args[1:]} {keywords or ''} fit none of:\n{function.__doc__}")

    def _binds(self, parameters, args, keywords):
        given = dict(zip(parameters, args, strict=False))
        if len(args) > len(parameters) or not keywords.keys() <= parameters.keys() - given.keys():
            return False
        given |= keywords
        return all(
            self._fits(given[name], kind) if name in given else optional
            for name, (kind, optional) in parameters.items()
        )

    def _fits(self, value, kind):
        if value is ANY:
            return True
        if items := re.fullmatch(r"(?:list|List|collections\.abc\.Sequence)\[(.*)\]", kind):
            return isinstance(value, list | tuple) and all(self._fits(x, items[1]) for x in value)
        if not (real := self._class(kind)):
            name = kind.split(" | ")[0].split(".")[-1].removeprefix("Supports").lower()
            return isinstance(value, _PLAIN[name])
        if isinstance(value, StandIn):
            return issubclass(value.real, real)
        if real.__name__ in ("Dims", "Permutation", "Weights") and not isinstance(value, real):
            try:  # These are converted implicitly, by their constructors.
                value = real(value)
            except TypeError:
                return False
        return isinstance(value, real)

    def _class(self, kind):
        if kind.startswith(("tensorrt", "nvinfer1::")):
            return getattr(self.module, re.split(r"[.:]", kind)[-1])
        return None


_PLAIN = {
    "bool": bool,
    "buffer": bytes,
    "float": int | float,
    "int": int,
    "list": list,
    "str": str,
    "tuple": tuple,
}


def signatures(function):
    """Each overload's parameters, as name: (type, optional), and its return type."""
    for inside, returns in re.findall(r"(?m)^(?:\d+\. )?\w*\((.*)\) -> (\S+)", function.__doc__):
        parts = re.split(r"(?:^|, )(\w+): (?!\d)", inside.removesuffix(", /"))[1:]
        kinds = [(kind.split(" = ")[0], " = " in kind) for kind in parts[1::2]]
        yield dict(zip(parts[::2], kinds, strict=True)), returns


class StandIn:
    def __init__(self, bindings, real):
        vars(self).update(bindings=bindings, real=real)

    def __bytes__(self):
        assert self.real.__name__ == "IHostMemory"
        return b"bytes"

    def _member(self, name):
        self.bindings.used.add(name)
        return getattr(self.real, name)

    def _result(self, name, function, args=(), keywords=None):
        result = self.bindings.call(function, (self, *args), keywords)
        return self.bindings.answers.get(name, result)

    def __getattr__(self, name):
        if isinstance(member := self._member(name), property):
            return self._result(name, member.fget)
        return lambda *args, **keywords: self._result(name, member, args, keywords)

    def __setattr__(self, name, value):
        setter = self._member(name).fset
        assert setter, f"{self.real.__name__}.{name} is read-only"
        self.bindings.call(setter, (self, value))
