"""What the server and the device agent must agree on. Nothing here does I/O."""

__version__ = "0.2.0"
