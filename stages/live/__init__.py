"""Decodes while a person watches, through Lab Streaming Layer."""
