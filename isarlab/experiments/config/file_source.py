"""A Hydra config source that finds `# @package` anywhere in a file's leading comments.

Hydra's own file source reads only the first 512 characters, and stops at the first other comment
or at a byte-order mark. It then nests the file's settings under its group's name, with no error.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import OmegaConf

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[2]
# Inside the package in a wheel, and beside it in a checkout.
CONFIG_DIRECTORY = (
    _PACKAGE_DIRECTORY / "conf"
    if (_PACKAGE_DIRECTORY / "conf").is_dir()
    else _PACKAGE_DIRECTORY.parent / "conf"
)
_SCHEME = "isarlab"
_HEADER_LINE_PATTERN = re.compile(r"\s*(#|---\s*$|$)")
_DIRECTIVE_PATTERN = re.compile(r"\s*#+\s*@package\s+(\S+)\s*(#.*)?")
# None outside `enable_file_source`, so that other Hydra applications in the process are unaffected.
_user_directories: ContextVar[list[Path] | None] = ContextVar("user_directories", default=None)


@contextmanager
def enable_file_source(user_directory: Path | None) -> Iterator[None]:
    """Within the block, Hydra reads its main config directory and `user_directory`, the value of
    `--config-dir`, through `YamlFileSource`."""
    Plugins.instance().register(YamlFileSource)
    Plugins.instance().register(YamlFileSearchPath)
    token = _user_directories.set([user_directory.absolute()] if user_directory else [])
    try:
        yield
    finally:
        _user_directories.reset(token)


class YamlFileSearchPath(SearchPathPlugin):
    """Lists the config directories a second time, ahead of Hydra's entries for them."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if (user_directories := _user_directories.get()) is None:
            return
        main_paths = [entry.path for entry in search_path.get_path() if entry.provider == "main"]
        anchor = SearchPathQuery(provider="main")
        for path in (*main_paths, *user_directories):
            if "://" not in str(path):
                search_path.prepend(_SCHEME, f"{_SCHEME}://{path}", anchor)


class YamlFileSource(ConfigSource):
    """A directory of YAML files, with a subdirectory for each config group."""

    @staticmethod
    def scheme() -> str:
        return _SCHEME

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._get_file_path(config_path)
        header = {"package": _parse_package(path.read_text(encoding="utf-8-sig"))}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.load(path), header)

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).resolve().is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._get_file_path(config_path).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        directory, names = Path(self.path, config_path), set[str]()
        if results_filter != ObjectType.CONFIG:
            names |= {path.name for path in directory.iterdir() if path.is_dir()} - {"__pycache__"}
        if results_filter != ObjectType.GROUP:
            names |= {path.stem for path in directory.glob("*.yaml")}
        return sorted(names)

    def _get_file_path(self, config_path: str) -> Path:
        return Path(self.path, f"{config_path.removesuffix('.yaml')}.yaml").resolve()


def _parse_package(text: str) -> str | None:
    header_lines = takewhile(_HEADER_LINE_PATTERN.match, text.splitlines())
    matches = filter(None, map(_DIRECTIVE_PATTERN.fullmatch, header_lines))
    return next((match[1] for match in matches), None)
