"""Everything stored, and every rule about it."""
