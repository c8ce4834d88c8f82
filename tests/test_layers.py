"""The package's layout: which module may import which, and what a method's file may hold."""

import ast
import graphlib
import re
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "isarlab"
LAYERS = [
    {"__main__", "__init__"},
    {"cli"},
    {"commands"},
    {"experiments", "lightning"},
    {"training"},
    {"data", "reporting", "interop"},
    {"analysis"},
    {"imaging"},
    {"scatterers"},
    {"motion"},
    {"preprocessing"},
    {"io"},
    {"factory"},
    {"fast"},
    {"models"},
    {"simulation"},
    {"physics"},
    {"signal", "solvers"},
    {"console"},
    {"errors", "limits"},
]
DEPTHS = {name: depth for depth, names in enumerate(LAYERS) for name in names}
FRAMEWORKS = ("pytorch_lightning", "lightning_fabric", "hydra", "wandb")
METHOD_FILES = [
    *("adn", "adndeq", "parts/stage", "parts/dncnn", "parts/planes", "parts/piecewise"),
    *("classical/l1", "classical/fista", "classical/admm"),
]


def list_imports(path):
    """Every imported name, also inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
    for path in PACKAGE.rglob("*.py")
}


def test_imports_run_one_way():
    for module, path in MODULES.items():
        layer = module.split(".")[1]
        for top, package, *_ in (f"{name}.".split(".") for name in list_imports(path)):
            if top == "isarlab" and package not in (layer, ""):
                assert DEPTHS.get(package, 0) > DEPTHS[layer], f"{module} imports {package}"
            if top in FRAMEWORKS and layer not in ("cli", "experiments"):
                assert layer in ("training", "data") and top != "hydra", f"{module} imports {top}"


def test_no_modules_import_each_other():
    graph = {
        module: {
            candidate
            for name in list_imports(path)
            for candidate in (name, name.rpartition(".")[0])
            if candidate in MODULES
        }
        for module, path in MODULES.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_module_patches_a_class_or_a_global_default():
    pattern = r"\.__class__ = |\.__init__ = |set_default_dtype|\b(hydra|Hydra)[\w.]*\._\w+ = "
    for module, path in MODULES.items():
        assert not re.findall(pattern, path.read_text(encoding="utf-8")), module


def test_the_methods_hold_no_speed_work():
    pattern = r"is_cpu|is_cuda|out=|bfloat16|autocast|replay|\w_\(z|lerp"
    for name in METHOD_FILES:
        text = (PACKAGE / f"models/{name}.py").read_text(encoding="utf-8")
        assert not re.findall(pattern, text), name
