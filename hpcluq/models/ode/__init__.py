"""Ordinary differential equations as models."""
