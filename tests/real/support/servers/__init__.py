"""One module for each server, with a fixture that starts and seeds it. `conftest.py` lists them."""
