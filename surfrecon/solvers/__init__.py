"""Gram matrices and the dual solves. Nothing here knows about geometry."""
