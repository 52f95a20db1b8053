"""`python -m slabwatch`."""

from slabwatch.cli import main

main()
