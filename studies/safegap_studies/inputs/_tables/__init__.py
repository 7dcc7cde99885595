"""Tables: one module for each format, and the `Table` that they all give."""
