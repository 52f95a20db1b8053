"""What `slabwatch check` looks at."""
