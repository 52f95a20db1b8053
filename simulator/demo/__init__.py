"""The commands that show Slabwatch on a simulated line: `demo` and `rehearse`."""
