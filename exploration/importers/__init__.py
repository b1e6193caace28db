"""Reading users' files: log tables, KDD Cup 2012 logs and market tables."""
