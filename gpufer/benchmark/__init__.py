"""`gpufer bench`: each stage and the whole job, on every device and back end present."""
