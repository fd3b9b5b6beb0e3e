"""Run cases: in this process, in a forked one or in a spawned one."""
