"""Runs plugins that were written for Hermes Agent: the modules that they import, and adapters for their classes."""
