"""The lists and dicts that show a graph. Editing one could not change the graph, so it raises."""

from __future__ import annotations

from typing import Any, NoReturn


def _refuse(self: object, *arguments: object, **keywords: object) -> NoReturn:
    raise TypeError(
        "this is a read-only view of a graph: change the graph with rewriter.replace, "
        "or edit the view's copy()"
    )


class ReadOnlyList(list[Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[type, tuple[list[Any]]]:
        return list, (self.copy(),)


class ReadOnlyDict(dict[str, Any]):
    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return dict, (self.copy(),)
