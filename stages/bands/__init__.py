"""A trained decoder to the weight, response and information of each frequency band."""
