"""Runtime metrics (heap, threads, allocator), shared by every source."""
