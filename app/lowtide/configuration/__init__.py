"""The configuration file. It is checked by the forms of the pages, and saved as they save."""
