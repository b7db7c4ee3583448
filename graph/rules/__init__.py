"""Rules and inference of derived facts."""
