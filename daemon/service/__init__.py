"""The running daemon: its threads, their health, its metrics and its link to systemd."""
