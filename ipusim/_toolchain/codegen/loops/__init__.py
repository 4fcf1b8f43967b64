"""The passes that work on loops: vectorising, counting passes, and stepping addresses."""
