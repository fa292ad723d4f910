"""The built-in studies. A file NAME.py that defines an experiment called NAME is one of them."""
