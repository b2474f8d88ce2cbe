"""What processes say of their own memory, whichever source brings it."""
