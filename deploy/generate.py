"""Prints deploy/berth.yaml: the chart with its default values, less the marks of Helm."""

import re
import subprocess
from pathlib import Path

from scheduler.sandbox import binaries

chart = Path(__file__).parents[1] / "charts/berth"
command = [binaries.find("helm"), "template", "berth", chart, "--namespace=berth"]
rendered = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
print("# Generated from charts/berth by `make deploy`. Change the chart, or patch this with kustomize.")
print(re.sub(r"(?m)^(# Source: .*| *app.kubernetes.io/managed-by: Helm| *)\n", "", rendered), end="")
