import gc

# At the default of 700, a fifth of a start and of a migration goes to searching for cycles.
gc.set_threshold(20_000)
