"""The site's SQLite store: a module for each thing kept."""
