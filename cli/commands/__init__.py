"""One module for each command. Import nothing slow at the top: `--help` loads them all."""
