"""The other definitions that frameworks, libraries and papers use. Each is written by way of our own."""
