"""PHOG-TOP and grid flow (paper 3.1 and 3.2), on whichever back end is chosen."""
