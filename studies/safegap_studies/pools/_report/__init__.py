"""An audit as part of a report. Only this loads the plotting stack."""
