"""Decoding: a video or a folder of images, to luma frames with their times."""
