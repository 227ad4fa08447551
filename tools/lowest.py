"""`make lowest`: a short test with each dependency at the lowest version that pyproject.toml allows."""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / "build" / "lowest"
TEST_TOOLS = ("pytest", "httpx", "hypothesis", "jsonpatch")
TESTS = ("tests/install/test_dependencies.py", "tests/shared/kube/login/test_proxies.py")


def lowest_versions() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = [*project["dependencies"], *project["optional-dependencies"]["sandbox"]]
    if unbounded := [requirement for requirement in required if ">=" not in requirement]:
        sys.exit(f"pyproject.toml: give {', '.join(unbounded)} a lower bound.")
    return [requirement.replace(">=", "==", 1) for requirement in required]


def main() -> int:
    python = VENV / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", VENV], check=True)
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    subprocess.run([*install, "--editable", ROOT, *lowest_versions(), *TEST_TOOLS], check=True)
    # Old libraries use what their own newer dependencies have since deprecated, which is no fault of ours.
    return subprocess.run(
        [python, "-m", "pytest", "-W", "ignore::DeprecationWarning", *TESTS], cwd=ROOT
    ).returncode


if __name__ == "__main__":
    sys.exit(main())
