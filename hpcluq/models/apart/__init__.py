"""Keeps members that run in one Python process, or in one folder, from affecting each other."""
