"""What a framework's adapter must implement (framework.py), and the values that it returns."""
