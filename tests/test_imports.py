"""Imports go one way."""

import ast
import graphlib
import sys
from pathlib import Path

import pytest

import ctc_op
from tests.programs import ROOT, require, run_python

PACKAGE = Path(ctc_op.__file__).parent
FRAMEWORKS = ("torch", "jax", "paddle")

# For each part of the package, the other parts and the libraries that it may import beside NumPy.
ALLOWED = {
    "__init__": {"_core", "alignment", "decoding", "functional", "op", "reference"}
    | {"label_graph", "scoring", "transcript", "transformers", "vocabulary", "warpctc"},
    "__main__": {"_cli"},
    "_cached": set(),
    "_cli": {"__init__", "installation", "plot", "speech", "matplotlib", "transformers*"}
    | {"huggingface_hub"},
    "_core": {"_warnings", "_cffi_backend"},
    "_stored": set(),
    "_warnings": set(),
    "alignment": {"_cached", "_core", "_warnings", "label_graph", "transcript", "vocabulary"}
    | {"unicode_rbnf"},
    "decoding": {"_cached", "_core", "_warnings", "transcript", "vocabulary", "interegular"},
    "functional": {"_core", "label_graph"},
    "graph": set(),
    "installation": {"__init__", "_core", "graph", "reference", "transformers"},
    "jax": {"_core", "_warnings", "jax*"},
    "label_graph": {"_core"},
    "op": {"_core", "graph", "label_graph"},
    "paddle": {"_core", "_warnings", "paddle*"},
    "plot": {"_core", "alignment", "matplotlib", "transcript", "vocabulary"},
    "pyctcdecode": {"_core", "_warnings", "decoding", "vocabulary", "huggingface_hub"},
    "reference": set(),
    "scoring": {"_core"},
    "speech": {"_core", "_stored", "_warnings", "alignment", "decoding", "transcript", "vocabulary"}
    | {"av", "torch*", "tqdm", "transformers*", "webencodings"},
    "text": {"__init__"},
    "torch": {"_core", "_warnings", "label_graph", "torch*"},
    "transcript": {"_cached", "_core", "_stored", "vocabulary"},
    "transformers": {"_core", "graph", "op", "pycuda"},
    "vocabulary": {"_cached", "_core", "_warnings", "anyascii", "wcwidth"},
    "warpctc": {"_core"},
}


def module_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


MODULES = {module_of(path): path for path in PACKAGE.rglob("*.py")}


def imports(path):
    """The modules that a file imports from outside the standard library."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            members = {f"{node.module}.{alias.name}" for alias in node.names}
            names |= {name if name in MODULES else node.module for name in members}
    return {name for name in names if name.split(".")[0] not in sys.stdlib_module_names}


def part_of(module):
    """Its name in ALLOWED. A star tells a library from our part of the same name."""
    first, *others = module.split(".")
    if first == "ctc_op":
        return others[0] if others else "__init__"
    return f"{first}*" if first in ALLOWED else first


@pytest.mark.parametrize("module", sorted(MODULES))
def test_each_part_imports_only_what_it_may(module):
    part = part_of(module)
    allowed = ALLOWED[part] | {
        part,
        "_stored",
        "numpy",
        "typing_extensions",
    }  # the last for type checkers
    assert {part_of(name) for name in imports(MODULES[module])} - allowed == set()


@pytest.mark.parametrize(
    "path",
    [*PACKAGE.glob("_cli/*.py"), *ROOT.glob("examples/**/*.py")],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_the_command_and_the_examples_use_only_public_names(path):
    public = {"graph", "installation", "plot", "speech", "torch", "transformers", "warpctc"}
    modules = {"ctc_op", *(f"ctc_op.{name}" for name in public)}
    ours = {name for name in imports(path) if name.startswith("ctc_op")}
    own = {name for name in MODULES if path.parent.name == part_of(name) == "_cli"}
    assert ours - own <= modules


def test_there_is_no_circle():
    graph = {module: imports(path) & MODULES.keys() for module, path in MODULES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


def test_there_is_no_circle_among_the_parts():
    order = graphlib.TopologicalSorter({part: ALLOWED[part] & ALLOWED.keys() for part in ALLOWED})
    assert set(order.static_order()) == set(ALLOWED)


def test_of_the_transformers_only_the_ctc_kernels_know_the_op():
    for path in PACKAGE.glob("transformers/*.py"):
        assert path.name.startswith("ctc_") or "ctc_op.op" not in imports(path), path


def test_cffi_and_pycuda_stay_in_their_files():
    def importers_of(library):
        return {name for name, path in MODULES.items() if library in map(part_of, imports(path))}

    assert importers_of("_cffi_backend") == {"ctc_op._core._binding"}
    assert importers_of("pycuda") == {"ctc_op.transformers.gpu"}


def test_importing_the_package_loads_no_framework_and_no_cuda():
    loaded = run_python("import sys, ctc_op; print(*sys.modules)").split()
    assert not {*FRAMEWORKS, "pycuda", "matplotlib", "typing_extensions"} & set(loaded)
    assert not {"anyascii", "unicode_rbnf", "wcwidth"} & set(loaded)


def test_english_without_numbers_needs_no_library_for_other_texts(tmp_path):
    program = f"""
import sys, numpy as np, ctc_op
tokens = ["<pad>", *"|ABCDEFGHIJKLMNOPQRSTUVWXYZ'"]
path = [c for letter in "IT'S|A|CAFE|MISTER|LEE" for c in (tokens.index(letter), 0)]
text = "\\u201cIt\\u2019s a caf\\xe9\\u201d \\u2014 Mr. Lee\\u2026"
found = ctc_op.align_text(12 * np.eye(len(tokens))[path], text, tokens, frame_seconds=0.02)
assert not found.unspoken
for extension in found.EXTENSIONS:
    found.refined().save({str(tmp_path / "a")!r} + extension)
print(*sys.modules)
"""
    assert not {"anyascii", "unicode_rbnf", "wcwidth"} & set(run_python(program).split())


def test_hugging_faces_transformers_is_not_hidden():
    require("transformers")
    assert (
        run_python("import ctc_op, transformers; print(transformers.AutoConfig.__name__)")
        == "AutoConfig\n"
    )
