"""What is where: nodes as rows of NumPy columns, and counts of the pods on them."""
