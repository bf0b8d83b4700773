"""What lets a stranger check a result: keys, signatures, and whom the reader trusts."""
