"""The SVM stage (paper 3.3, 4 and 5): from feature rows to labels and scores."""
