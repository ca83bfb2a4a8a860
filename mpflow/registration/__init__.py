"""Rigid registration of one image to another, and the check that they show one head."""
