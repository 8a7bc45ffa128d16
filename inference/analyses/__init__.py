"""What else the emulators can be asked: scores, calibrations and forecasts."""
