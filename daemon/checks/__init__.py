"""The checks that `slabwatch check` runs on a site's files, computer, stream and Redis."""
