"""Model base classes: scikit-learn's conventions, input validation and serializable fields."""
