"""A benchmark in sentences, tables, figures and pages."""
