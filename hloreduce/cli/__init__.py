"""The command-line tools. Nothing here is public but the commands."""
