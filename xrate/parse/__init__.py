"""Rules over spans of columns. Nothing here knows about trees."""
