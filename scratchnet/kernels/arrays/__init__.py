"""Arrays on either device: their memory, views and copies."""
