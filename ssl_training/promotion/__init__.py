"""The nightly job: it fits a candidate model, tests it at the gate, and makes it live if it passes."""
