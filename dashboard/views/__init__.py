"""What every page is built from: readings, formats and templates."""
