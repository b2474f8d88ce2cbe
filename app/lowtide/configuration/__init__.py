"""The configuration file. The web pages' own forms validate and save its entries."""
