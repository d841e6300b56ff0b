"""The `--encoding` flag, which is validated before a command does any work."""

from typing import Annotated

from cyclopts import Parameter

from stylecap.data.readers.text import get_codec_name


def _validate_encoding(annotation: object, encoding: str | None) -> None:
    if encoding is not None:
        get_codec_name(encoding)


Encoding = Annotated[str | None, Parameter(validator=_validate_encoding)]
