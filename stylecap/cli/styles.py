"""`stylecap styles`."""

from stylecap.artifacts.resolver import resolve_model_directory


def list_styles(model: str | None = None, /) -> None:
    """List a captioner's styles, with the default strength and the file of each.

    Args:
        model: A model directory, or an MLflow or S3 URI. Defaults to the starter model.
    """
    from stylecap.artifacts.serialization import list_style_files, load_captioner

    directory = resolve_model_directory(model)
    style_files = list_style_files(directory)
    name_width = max(map(len, style_files), default=0)
    for style in load_captioner(directory).styles:
        print(f"{style.name:{name_width}}  {style.strength:.2f}  {style_files[style.name]}")
