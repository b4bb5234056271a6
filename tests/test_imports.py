import ast
import subprocess
import sys
from pathlib import Path

import pytest

import clearcube

PACKAGE = Path(clearcube.__file__).parent
# From the top down. A module may import its own package and those of any later line.
LAYERS = [
    "cli",
    "compare",
    "files",
    "report",
    "api metrics simulate",
    "results",
    "inputs",
    "execution formats",
    "methods",
    "linalg",
    "engine",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}


def imports_by_part():
    """Pairs of the package's top-level parts in which the first imports the second, even in a function."""
    for path in PACKAGE.rglob("*.py"):
        part = Path(path.relative_to(PACKAGE).parts[0]).stem
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for package, imported, *_ in (f"{prefix}{alias.name}.".split(".") for alias in node.names):
                    if (
                        package == "clearcube"
                        and part != "__init__"
                        and imported not in (part, "__version__")
                    ):
                        yield part, imported


def test_imports_run_downwards_only():
    pairs = set(imports_by_part())
    assert ("api", "results") in pairs
    sideways_or_up = {(part, imported) for part, imported in pairs if DEPTH[part] >= DEPTH[imported]}
    assert sideways_or_up == set()


def test_formats_and_maths_never_import_each_other():
    pairs = set(imports_by_part())
    assert {imported for part, imported in pairs if part == "formats"} == set()
    assert {part for part, imported in pairs if imported == "formats"} <= {
        "cli",
        "compare",
        "files",
        "inputs",
        "results",
    }


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (
            "from clearcube.cli import main\n"
            "for words in [[], *([name] for name in main.commands)]:\n"
            "    main([*words, '--help'], standalone_mode=False)",
            {"numpy"},
        ),
        (
            "from clearcube import denoise, denoise_file",
            {"dask", "h5py", "matplotlib", "rasterio", "xarray", "zarr"},
        ),
    ],
    ids=["help", "library"],
)
def test_start_up_loads_nothing_heavy(code, unwanted):
    script = f"{code}\nimport sys; print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert "clearcube" in loaded.split()
    assert unwanted.isdisjoint(loaded.split())
