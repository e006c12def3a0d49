"""Regenerate the stubs in mpcnode/proto/. With --check, fail if they do not match the .proto files."""

import re
import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "mpcnode/proto"
# As in pyproject.toml. protoc demands its own version, which libraries such as OR-Tools do not yet allow.
OLDEST_PROTOBUF = (6, 33, 0)


def generate(folder: Path) -> None:
    sources = [f"{PACKAGE}/{path.name}" for path in sorted((ROOT / "proto").glob("*.proto"))]
    outputs = [f"--{kind}_out={folder}" for kind in ("python", "pyi", "grpc_python")]
    if protoc.main(["protoc", f"-I{PACKAGE}={ROOT / 'proto'}", *outputs, *sources]):
        sys.exit("protoc failed.")
    oldest = "".join(f"\n    {part}," for part in OLDEST_PROTOBUF)
    for path in (folder / PACKAGE).glob("*_pb2.py"):
        path.write_text(re.sub(r"(?<=Domain\.PUBLIC,)(\s+\d+,){3}", oldest, path.read_text()))


def stubs(folder: Path) -> dict[str, str]:
    return {path.name: path.read_text() for path in (folder / PACKAGE).glob("*_pb2*")}


if __name__ == "__main__":
    if sys.argv[1:] == ["--check"]:
        with tempfile.TemporaryDirectory() as fresh:
            generate(Path(fresh))
            if stubs(Path(fresh)) != stubs(ROOT):
                sys.exit("The stubs do not match proto/. Run `python proto/generate.py`.")
    else:
        generate(ROOT)
