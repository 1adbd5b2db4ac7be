"""Post-processors by name. A method's module is imported only when it is asked for."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from otoloop.errors import OtoloopError, nearest
from otoloop.offline.processor import PostProcessor
from otoloop.settings import validated

ENTRY_POINT_GROUP = "otoloop.post_processors"
BUILT_IN = {
    "complex-nmf": "otoloop.offline.nmf.methods:ComplexNmf",
    "nmf": "otoloop.offline.nmf.methods:WienerNmf",
    "euclidean-nmf": "otoloop.offline.nmf.methods:EuclideanNmf",
    "code": "otoloop.offline.sparse.methods:Code",
    "denoise": "otoloop.offline.sparse.methods:Denoise",
    "vem": "otoloop.offline.vem:Vem",
    "em": "otoloop.offline.vem:StaticEm",
}

Method = str | type[PostProcessor[Any]]


def methods() -> dict[str, str]:
    """Every method's name, with the `module:Class` that it stands for."""
    from importlib.metadata import entry_points

    found = entry_points(group=ENTRY_POINT_GROUP)
    return BUILT_IN | {x.name.lower(): x.value for x in found if x.name.lower() not in BUILT_IN}


def find(method: Method) -> type[PostProcessor[Any]]:
    if not isinstance(method, str):
        return method
    name = method.strip().lower()
    target = BUILT_IN.get(name) or methods().get(name)
    if target is None:
        raise OtoloopError(f"There is no post-processor '{method}'. {nearest(name, methods())}")
    try:
        found = resolve_name(target)
    except (ImportError, AttributeError) as error:
        raise OtoloopError(f"Cannot load the post-processor '{name}': {error}.") from None
    if not (isinstance(found, type) and issubclass(found, PostProcessor)):
        raise OtoloopError(f"'{name}' names {target}, which is not a PostProcessor class.")
    return found


def create(method: Method, options: Mapping[str, Any], guide_count: int = 0) -> PostProcessor[Any]:
    kind = find(method)
    label = method if isinstance(method, str) else kind.__name__
    return kind(validated(kind.options_type, options, label), guide_count)
