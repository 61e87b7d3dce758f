"""The options and help of each command. They import their work only when they run, so `--help` is quick."""
