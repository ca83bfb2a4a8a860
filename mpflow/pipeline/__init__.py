"""The jobs that users run, from Python or through the command line."""
