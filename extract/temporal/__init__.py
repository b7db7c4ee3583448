"""Time expressions: dates, ranges and relative expressions, each with its precision."""
