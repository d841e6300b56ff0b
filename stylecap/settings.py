"""The settings classes that `stylecap.train` accepts. They are defined in `stylecap.config`."""

from stylecap.config import DlnSettings, NmtSettings, PivotSettings

__all__ = ["DlnSettings", "NmtSettings", "PivotSettings"]
