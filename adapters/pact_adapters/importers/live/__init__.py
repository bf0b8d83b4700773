"""Importers of objects in the user's code. Each describes its framework's object as a tree, and translates that."""
