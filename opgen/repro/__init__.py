"""Stand-alone scripts that reproduce a fault."""
