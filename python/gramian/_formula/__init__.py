"""Formulas over frames and files. Only `ols` can be imported without the "tables" extra."""

from gramian._errors import require


def require_tables() -> None:
    """Name the extra, should one of its libraries be missing."""
    for module in ("pyarrow", "pandas", "tqdm"):
        require(module, "tables")
