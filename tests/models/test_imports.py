import subprocess
import sys

SCRIPT = """
import importlib, pkgutil, sys
import models, ssl_training.training.loop
for module in pkgutil.walk_packages(models.__path__, "models."):
    importlib.import_module(module.name)
print(sorted({"pydantic", "structlog", "zmq", "redis", "pandas", "cyclopts", "dascore"} & sys.modules.keys()))
"""


def test_models_and_the_training_loop_need_only_the_numerical_libraries():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[]"
