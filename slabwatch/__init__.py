"""What every part of Slabwatch shares: configuration, types, tables, the store and cases."""
