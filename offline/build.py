"""Builds the offline bundle: a folder from which Slabwatch installs on a PC that has no internet.

    python3 offline/build.py FOLDER

Run it with the same version of Python, and on the same kind of processor, as that PC has. It needs only pip.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from install import MANIFEST, WHEELS, checksums, this_platform

CHECKOUT = Path(__file__).resolve().parents[1]


def build(folder: Path) -> None:
    """Gather a wheel of Slabwatch, of all that it needs and of pip. The folder appears only when complete."""
    if folder.exists():
        sys.exit(f"{folder} exists already; remove it, or name another folder")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}-") as scratch:
        partial = Path(scratch, "bundle")
        options = "--quiet", "--constraint", CHECKOUT / "constraints.txt", "--wheel-dir", partial / WHEELS
        if subprocess.run([sys.executable, "-m", "pip", "wheel", *options, CHECKOUT, "pip"]).returncode:
            sys.exit("pip could not gather the packages, so no bundle was made")
        shutil.copy(CHECKOUT / "offline/install.py", partial)
        shutil.copy(CHECKOUT / "CHANGELOG.md", partial)
        shutil.copytree(CHECKOUT / "docs", partial / "docs")
        manifest = {"platform": this_platform(), "sha256": checksums(partial)}
        (partial / MANIFEST).write_text(json.dumps(manifest, indent=2))
        partial.rename(folder)
    print(f"Built {folder}, for {this_platform()}. Copy it to the PC, and there run:")
    print(f"  sudo python3 {folder.name}/install.py NAME")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build Slabwatch's offline bundle.")
    parser.add_argument("folder", type=Path, help="the folder to create")
    build(parser.parse_args().folder)
