"""The live monitor and replay."""
