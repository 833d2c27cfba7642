"""Readers of the containers that several formats use: flatbuffers, zips and pickles."""
