"""The face stage (paper 4): find, follow and align the face, and cut the result into takes."""
