"""Receives the live stream: the ZeroMQ socket, a decoder for each protocol, and the check for lost rows."""
