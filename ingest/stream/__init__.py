"""The live stream: the ZeroMQ socket, a decoder for each wire protocol, and the check for lost rows."""
