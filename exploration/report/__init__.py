"""A report's JSON as a terminal table, a page and a CSV file."""
