"""Ready-made Hosts: the local daemon, coding agents and frameworks."""
