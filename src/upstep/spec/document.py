"""The base of everything that is read from a spec or model file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError

from upstep.errors import SpecError, UpstepError
from upstep.spec.limits import MAX_DOCUMENT_BYTES

if TYPE_CHECKING:
    _Explained = type
else:

    class _Explained(type(BaseModel)):
        """Gives a record that is built in Python the error that its file would get."""

        def __call__(cls, *arguments: Any, **keys: Any) -> Any:
            try:
                return super().__call__(*arguments, **keys)
            except ValidationError as error:
                raise SpecError(explain(error)) from None


class Document(BaseModel, metaclass=_Explained):
    """An immutable record that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="strings", defer_build=True)

    def __repr_args__(self) -> list[tuple[str | None, object]]:
        fields = type(self).model_fields
        return [(key, value) for key, value in self if value != fields[key].default]


def read_document(path: Path, error: type[UpstepError]) -> str:
    """Return the text of a spec or model file."""
    from bs4 import UnicodeDammit  # slow to import, and `--help` never needs it

    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise error(f"{path} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MB for a spec or model file.")
    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def explain(error: ValidationError) -> str:
    """Turn pydantic's findings into one line a key."""
    lines: dict[str, str] = {}
    for finding in error.errors():
        # pydantic adds the branch of a union to the location; those are types, never keys.
        keys = [str(part) for part in finding["loc"] if not _is_type(str(part))]
        if finding["type"] == "extra_forbidden":
            message = "unknown key"
        elif finding["type"] == "missing":
            message = "this key is required"
        elif finding["type"] == "value_error":
            message = str(finding["ctx"]["error"])
        else:
            message = f"{finding['msg']} (got {str(finding['input'])[:60]!r})"
        lines.setdefault(".".join(keys), message)
    return "\n".join(f"{key}: {message}" if key else message for key, message in list(lines.items())[:10])


def _is_type(part: str) -> bool:
    generic = part.startswith(("tuple[", "literal[", "dict[", "constrained-"))
    return generic or part in {"str", "int", "float", "bool"}
