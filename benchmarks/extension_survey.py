"""Count the .cu files of a tree that compile for the emulated device, and why the rest do not.

Each file is parsed and its templates are instantiated, but no code is made.

    python benchmarks/extension_survey.py TREE [-I FOLDER] [-D MACRO]
"""

import argparse
from collections import Counter
from pathlib import Path

from opgen.emulator.extension.compiling import TranslationUnit
from opgen.emulator.extension.spec import Extension
from opgen.emulator.extension.toolchain import toolchain
from opgen.emulator.gpus import DEFAULT_GPU, GPUS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tree", type=lambda text: Path(text).resolve())
    parser.add_argument("-I", action="append", default=[], type=lambda text: Path(text).resolve())
    parser.add_argument("-D", action="append", default=[])
    given = parser.parse_args()
    extension = Extension("_C", (given.tree,), tuple(given.I), tuple(given.D))
    toolchain().precompile()
    causes: Counter[str] = Counter()
    for file in sorted(given.tree.rglob("*.cu")):
        failure = TranslationUnit(extension, file, GPUS[DEFAULT_GPU]).syntax_error()
        cause = (failure.construct or failure.message) if failure else "compiles"
        causes[cause] += 1
        print(f"{file.relative_to(given.tree)}: {cause}", flush=True)
    print(f"\n{causes.total()} files")
    for cause, count in causes.most_common():
        print(f"{count:5} {cause}")


if __name__ == "__main__":
    main()
