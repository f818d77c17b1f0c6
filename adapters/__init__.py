"""Everything that wakeon knows about providers. Start at `wakeon.adapters.contract`."""
