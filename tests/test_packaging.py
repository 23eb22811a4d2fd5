"""What pyproject.toml ships and requires is what the source has and imports."""

import ast
import re
import sys
import tomllib
from fnmatch import fnmatch
from importlib.metadata import packages_distributions
from pathlib import Path

import ppl

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PROJECT, SETUPTOOLS = SETTINGS["project"], SETTINGS["tool"]["setuptools"]
# For each file of the product, the package that holds it.
PACKAGES = {
    path: ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
    for package, folder in SETUPTOOLS["package-dir"].items()
    for path in (ROOT / folder).rglob("[!.]*.*")
    if "__pycache__" not in path.parts
}


def normalised(requirement):
    return re.match(r"[\w-]+", requirement)[0].lower().replace("_", "-")


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_every_package_ships():
    assert set(SETUPTOOLS["packages"]) == set(PACKAGES.values())


def test_every_grammar_and_template_ships():
    patterns = ["*.py", *SETUPTOOLS["package-data"]["*"]]
    assert [p for p in PACKAGES if not any(fnmatch(p.name, each) for each in patterns)] == []


def test_every_library_that_the_source_imports_is_required():
    modules = {name for path in PACKAGES if path.suffix == ".py" for name in imported_modules(path)}
    providers = packages_distributions()
    libraries = {
        normalised(providers[name][0]) for name in modules - sys.stdlib_module_names - {"ppl"}
    }
    required = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dask"]
    assert libraries - set(map(normalised, required)) == set()


def test_the_version_is_the_same_everywhere():
    changes = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert ppl.__version__ == PROJECT["version"] == re.search(r"^## (\S+)", changes, re.M)[1]
