"""What the tests stand on: the proxy, real servers and real clients."""
