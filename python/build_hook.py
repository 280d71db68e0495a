"""Puts libappkinetics and the module in C into the wheel. PROGRAMS may name a folder that has the library already."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import cast

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.builders.wheel import WheelBuilderConfig

NAME: str = "libappkinetics.so.0"
EXTENSION: str = "_appkinetics.abi3.so"


class LibraryHook(BuildHookInterface[WheelBuilderConfig]):
    def initialize(self, version: str, build_data: dict[str, object]) -> None:
        root = Path(self.root)
        programs = os.environ.get("PROGRAMS")
        if not programs:
            if shutil.which("swift") is None:
                raise RuntimeError("Building AppKinetics needs Swift on the PATH. Install that, or a ready-made wheel.")
            subprocess.run(["make", "library"], cwd=root, check=True)
        built = root / (programs or ".build/static/release")
        output = root / ".build/wheel"
        output.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "-o", output / NAME, built / NAME], check=True)
        subprocess.run(
            [root / "scripts/build-extension", built, output], env=os.environ | {"PYTHON": sys.executable}, check=True
        )

        files = cast(dict[str, str], build_data["force_include"])
        files[str(output / NAME)] = f"appkinetics/{NAME}"
        files[str(output / EXTENSION)] = EXTENSION
        files[str(root / "python/_appkinetics.pyi")] = "_appkinetics-stubs/__init__.pyi"
        files[str(root / "packaging/copyright")] = "appkinetics/copyright"
        build_data["pure_python"] = False
        build_data["tag"] = "cp311-abi3-" + sysconfig.get_platform().replace("-", "_")
