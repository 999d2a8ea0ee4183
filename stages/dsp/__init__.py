"""Signal processing shared by preprocessing and the simulator. Arrays in, arrays out."""
