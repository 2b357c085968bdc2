"""Our public calls against the fastest peer, side by side in one run: `python -m benchmarks [NAME...]`."""
