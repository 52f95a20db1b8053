import re
import subprocess

from slabwatch.cases import system_faults
from tests.support.processes import ROOT, needs

MONITORING = ROOT / "monitoring"
ALERTS = set(re.findall(r"- alert: (\w+)", (MONITORING / "slabwatch.rules.yml").read_text()))


def test_every_rule_has_a_test_and_promtool_passes_them():
    needs("promtool")
    tests = sorted((MONITORING / "tests").glob("*.yml"))
    assert {name for path in tests for name in re.findall(r"- alertname: (\w+)", path.read_text())} == ALERTS
    subprocess.run(["promtool", "check", "config", MONITORING / "prometheus.yml"], check=True)
    subprocess.run(["promtool", "test", "rules", *tests], check=True)


def test_the_runbook_has_each_rule_and_each_system_case():
    kinds = {
        value for name, value in vars(system_faults).items() if name.isupper() and isinstance(value, str)
    }
    assert set(re.findall(r"(?m)^\| `(\w+)`", (ROOT / "docs/runbook.md").read_text())) == ALERTS | kinds
