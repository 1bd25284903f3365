"""Pictures of what gpufer sees, for `gpufer show`."""
