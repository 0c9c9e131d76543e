"""Reads and checks the study file; plans and runs its stages."""
