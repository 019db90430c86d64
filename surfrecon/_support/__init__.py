"""Compiling, threads, memory, extras, and checks of arguments."""
