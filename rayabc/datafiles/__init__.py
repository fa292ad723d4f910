"""Reading users' data from CSV, TSV and xlsx files."""
