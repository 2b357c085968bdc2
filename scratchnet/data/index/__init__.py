"""The user's own tables: an index.csv that lists the scans, and side tables that add patients or labels."""
