"""How compiled code is built, vectorised and spread over threads."""
