"""How long a real producer waits when a leader ends, and whether load alone unseats one."""
