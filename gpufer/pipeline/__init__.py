"""Running the stages over a corpus: in worker processes, on devices and on clusters."""
