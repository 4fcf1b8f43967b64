"""The plain records that users receive from runs, profiles, traces and sweeps."""
