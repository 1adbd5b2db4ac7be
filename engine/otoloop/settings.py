"""Typed settings from YAML and `key=value` overrides, with errors that name the key."""

from collections.abc import Hashable, Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from otoloop.errors import OtoloopError, nearest
from otoloop.files import PathLike, read_text

MAX_YAML_NODES = 200_000


class Settings(BaseModel):
    """Base of every group of settings. A field's description gives its help and its unit."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Take choices in any letter case, and never read yes or no as a number."""
        kind = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and not {bool, Any} & set(_members(kind)):
            return str(value).lower()
        if isinstance(value, str) and value.strip().lower() in _choices(kind):
            return value.strip().lower()
        return value


class _Loader(yaml.SafeLoader):
    """YAML as people mean it: `off` and `010` stay as typed, and a repeated key is an error."""

    def text(self, node: yaml.ScalarNode) -> str:
        return str(node.value)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def boolean(self, node: yaml.ScalarNode) -> bool | str:
        return {"true": True, "false": False}.get(node.value.lower(), str(node.value))

    def integer(self, node: yaml.ScalarNode) -> int | str:
        digits = node.value.lstrip("+-").replace("_", "")
        is_plain = digits.isdigit() and len(digits) < 30 and (digits == "0" or digits[0] != "0")
        return int(node.value.replace("_", "")) if is_plain else str(node.value)


_Loader.add_constructor("tag:yaml.org,2002:bool", _Loader.boolean)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.integer)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.text)


class _Dumper(yaml.SafeDumper):
    def row(self, items: list[Any]) -> yaml.Node:
        """A list of plain values stays on one line."""
        is_flat = not any(isinstance(item, dict | list) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=is_flat)


_Dumper.add_representer(list, _Dumper.row)


def parse_yaml(text: str, source: object) -> Any:
    try:
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise OtoloopError(f"{source}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError, RecursionError:
        raise OtoloopError(f"{source} is not YAML text. Save it as UTF-8.") from None
    pending, count = [data], 0  # aliases can make a small file huge, or endless
    while pending:
        item, count = pending.pop(), count + 1
        if count + len(pending) > MAX_YAML_NODES:
            raise OtoloopError(f"{source} holds over {MAX_YAML_NODES:,} values.")
        if isinstance(item, dict | list):
            pending.extend(item.values() if isinstance(item, dict) else item)
    return data


def read_yaml(path: PathLike) -> dict[str, Any]:
    data = parse_yaml(read_text(path), path)
    if not isinstance(data, dict):
        raise OtoloopError(f"{path} should hold 'key: value' lines, but has none.")
    return data


def shipped_files(package: ModuleType) -> dict[str, Path]:
    """The YAML files of a data package, by name."""
    return {path.stem: path for path in sorted(Path(package.__path__[0]).glob("*.yaml"))}


def named_file(name_or_file: PathLike, package: ModuleType, kind: str) -> Path:
    """One of the package's files by name, or else the user's own file."""
    shipped = shipped_files(package)
    path = shipped.get(str(name_or_file).lower(), Path(name_or_file))
    if not path.exists() and not path.suffix:
        raise OtoloopError(f"No {kind} or file is called '{path}'. {nearest(path, shipped)}")
    return path


def to_yaml(settings: Settings, *, only_set: bool = False) -> str:
    data = settings.model_dump(mode="json", exclude_unset=only_set)
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def parse_assignments(assignments: Iterable[str] | None) -> dict[str, Any]:
    """Turn `--set key=value` options into dotted overrides."""
    overrides = {}
    for assignment in assignments or ():
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise OtoloopError(f"--set takes KEY=VALUE, not '{assignment}'.")
        overrides[key.strip()] = parse_yaml(value, f"--set {assignment}")
    return overrides


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `overrides` laid over it. Keys may be dotted, and sections merge."""
    result = deepcopy(dict(base))
    for dotted, value in overrides.items():
        key, dot, rest = str(dotted).strip().partition(".")
        value = value.tolist() if hasattr(value, "tolist") else value  # from NumPy
        value = {rest: value} if dot else value
        if isinstance(value, Mapping):
            value = merged(result[key] if isinstance(result.get(key), dict) else {}, value)
        result[key] = value
    return result


def validated[S: Settings](model: type[S], data: Mapping[str, Any], source: object = None) -> S:
    """Build `model` from `data`, or say which key is wrong and what would be right."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        where = f"{source}: " if source else ""
        # Of a number-or-word key's two complaints, the one about the number says more.
        first = min(error.errors(), key=lambda fault: "literal[" in str(fault["loc"][-1:]))
        raise OtoloopError(where + _explain(model, first)) from None


def describe(model: type[BaseModel], prefix: str = "") -> dict[str, tuple[str, str]]:
    """Every dotted key of `model`, with what it accepts and its help."""
    keys = {}
    for name, field in model.model_fields.items():
        members = _members(field.annotation)
        sections = [m for m in members if isinstance(m, type) and issubclass(m, BaseModel)]
        limits = [*field.metadata, *(x for m in members for x in getattr(m, "metadata", ()))]
        bounds = [
            f"{word} {getattr(limit, bound):g}"
            for bound, word in (("ge", "from"), ("gt", "above"), ("le", "to"), ("lt", "below"))
            for limit in limits
            if hasattr(limit, bound)
        ]
        choices = ["true", "false"] if bool in members else _choices(field.annotation)
        accepts = ", ".join(filter(None, [" ".join(bounds), *choices]))
        keys[prefix + name] = (accepts, field.description or "")
        for section in sections:
            keys |= describe(section, f"{prefix}{name}.")
    return keys


def _members(kind: Any) -> list[Any]:
    """A type and everything nested in it: the parts of unions, lists and annotations."""
    return [kind, *(member for argument in get_args(kind) for member in _members(argument))]


def _choices(kind: Any) -> list[str]:
    return [str(x) for m in _members(kind) if get_origin(m) is Literal for x in get_args(m)]


def _explain(model: type[Settings], error: Mapping[str, Any]) -> str:
    keys = describe(model)
    names = [part for part in error["loc"] if isinstance(part, str)]
    if error["type"] in ("extra_forbidden", "invalid_key"):
        key = ".".join(names if error["type"] == "extra_forbidden" else map(str, error["loc"]))
        elsewhere = [known for known in keys if known.endswith(f".{error['loc'][-1]}")]
        hint = f"Did you mean '{elsewhere[0]}'?" if elsewhere else nearest(key, keys)
        return f"unknown key '{key}'. {hint}"
    while names and ".".join(names) not in keys:  # pydantic appends the member of a union
        names.pop()
    key = ".".join(names)
    if error["type"] == "value_error":
        return f"{key}{': ' if key else ''}{error['ctx']['error']}"
    accepts, help_text = keys.get(key, ("", ""))
    if error["type"] == "missing":
        return f"'{key}' is missing. {help_text}"
    value = str(error["input"])[:60]
    if error["type"] == "literal_error" and not accepts.startswith(("from", "above")):
        return f"{key} cannot be '{value}'. {nearest(value, accepts.split(', '))}"
    if error["type"] == "model_type":
        return f"'{key}' is a section, so it takes keys of its own, not '{value}'."
    reason = error["msg"][0].lower() + error["msg"][1:]
    return f"{key} cannot be '{value}': {reason}{f' (it takes: {accepts})' if accepts else ''}."
