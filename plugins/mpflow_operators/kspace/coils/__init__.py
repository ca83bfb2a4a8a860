"""Arrays of receive coils."""
