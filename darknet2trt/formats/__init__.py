"""Readers and writers of model files: bytes and text in, layer records and arrays out."""
