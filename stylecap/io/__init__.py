"""File system access: atomic writes, locks, hashing, caches, output checks and S3."""
