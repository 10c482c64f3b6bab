"""Support code for svm.py: kernel products, feature scales and the Gauss-Seidel block order."""
