"""Steps through a vertex: breakpoints, watchpoints, and the commands of `ipusim debug`."""
