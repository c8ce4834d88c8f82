"""The user's Python files, which are imported for each job and unloaded after it."""

import importlib
import os
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import isarlab
from isarlab.errors import InputError
from isarlab.models.registry import unregister_modules

_LIBRARY_PREFIXES = (sysconfig.get_path("stdlib"), str(Path(isarlab.__file__).parent) + os.sep)


@contextmanager
def import_plugins(plugins: object) -> Iterator[Callable[[], list[Path]]]:
    """Import `plugins`, and put the working directory on `sys.path` for `_target_` look-ups.

    `plugins` is a `.py` path, a module name, or a list of them. Yields a function that lists the
    user's files imported so far. They are unloaded on exit, so no job runs another job's code.
    """
    initial_modules, initial_path = set(sys.modules), list(sys.path)
    plugin_modules: list[ModuleType] = []

    def find_user_modules() -> dict[str, ModuleType]:
        new = {name: sys.modules[name] for name in sys.modules.keys() - initial_modules}
        return {name: new[name] for name in new if is_user_file(get_module_file(new[name]))}

    def list_user_files() -> list[Path]:
        modules = [*plugin_modules, *find_user_modules().values()]
        return sorted({Path(file) for module in modules if (file := get_module_file(module))})

    # Python reuses bytecode if an edited source has the same size and mtime, in whole seconds.
    dont_write_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        sys.path.append(os.getcwd())
        importlib.invalidate_caches()
        for plugin in plugins if isinstance(plugins, list) else [plugins]:
            plugin_modules.append(_import_plugin(str(plugin)))
        sys.dont_write_bytecode = dont_write_bytecode
        yield list_user_files
    finally:
        sys.dont_write_bytecode, sys.path[:] = dont_write_bytecode, initial_path
        unregister_modules(user_modules := find_user_modules())
        for name in user_modules:
            del sys.modules[name]


def _import_plugin(plugin: str) -> ModuleType:
    """A file is imported by its module name, so that DDP's subprocesses can import it too."""
    path = Path(plugin).expanduser().resolve()
    name = path.stem if path.suffix == ".py" else plugin
    if path.suffix == ".py":
        sys.path.insert(0, str(path.parent))
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name is None or not name.startswith(error.name):
            raise
        raise InputError(f"plugins={plugin} is not found: give a .py file or a module") from None
    if path.suffix == ".py" and Path(module.__file__ or "").resolve() != path:
        if not path.exists():
            raise InputError(f"plugins={plugin} is not found")
        raise InputError(f"plugins={plugin} is shadowed by another module {name}: rename it")
    return module


def is_user_file(file: object) -> bool:
    """Whether `file` is the absolute path of a source file that belongs neither to isarlab, nor to
    the standard library, nor to an installed package."""
    if not isinstance(file, str) or not file.endswith(".py") or not os.path.isabs(file):
        return False
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    # torch generates this module in a temporary directory when it is imported.
    is_generated = Path(file).name.startswith("_remote_module")
    return not (is_installed or is_generated or file.startswith(_LIBRARY_PREFIXES))


def get_module_file(module: object) -> str | None:
    """Return the module's `__file__`, without triggering the `__getattr__` of a lazy module."""
    return getattr(module, "__dict__", {}).get("__file__")
