"""Post-processors by name. A method's module is imported only when it is asked for."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from otoloop.config.steps import CODE_SUFFIXES, StageStep
from otoloop.errors import OtoloopError, nearest
from otoloop.offline.processor import PostProcessor
from otoloop.settings import validated

ENTRY_POINT_GROUP = "otoloop.post_processors"
BUILT_IN = {
    "complex-nmf": "otoloop.offline.nmf.methods:ComplexNmf",
    "nmf": "otoloop.offline.nmf.methods:WienerNmf",
    "euclidean-nmf": "otoloop.offline.nmf.methods:EuclideanNmf",
    "code": "otoloop.offline.sparse.methods:Code",
    "denoise": "otoloop.offline.denoiser.method:Denoise",
    "dictionary": "otoloop.offline.sparse.methods:Dictionary",
    "vem": "otoloop.offline.vem:Vem",
    "em": "otoloop.offline.vem:StaticEm",
}
STAGED = "otoloop.offline.staged:Staged"

Method = str | type[PostProcessor[Any]]


def methods() -> dict[str, str]:
    """Every method's name, with the `module:Class` that it stands for. Live stages come last."""
    from importlib.metadata import entry_points

    from otoloop.core.registry import STAGES, built_in_stages

    found = {x.name.lower(): x.value for x in entry_points(group=ENTRY_POINT_GROUP)}
    stages = [*built_in_stages(), *(x.name for x in entry_points(group=STAGES))]
    known = dict(BUILT_IN)
    for name, target in [*found.items(), *((StageStep(stage=x).stage, STAGED) for x in stages)]:
        known.setdefault(name, target)
    return known


def label(method: str) -> str:
    """As it appears in the names of files."""
    name = method.strip().lower()
    return Path(name).stem if name.endswith(CODE_SUFFIXES) else name


def find(method: Method) -> type[PostProcessor[Any]]:
    if not isinstance(method, str):
        return method
    name = method.strip().lower()
    target = STAGED if name.endswith(CODE_SUFFIXES) else BUILT_IN.get(name) or methods().get(name)
    if target == STAGED:
        from otoloop.offline.staged import processor_for

        return processor_for(StageStep(stage=method))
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
    name = method if isinstance(method, str) else kind.__name__
    return kind(validated(kind.options_type, options, name), guide_count)
