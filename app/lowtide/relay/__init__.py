"""Runs a collector near the data and pushes to a server. Loads no Django."""
