"""Files in and out, geometry, registration, intensity scale and noise level. NumPy, not torch."""
