"""Automatic compaction."""
