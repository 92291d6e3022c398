"""Terminal output: tables, the run summary, the model report, the progress bar and the demo view."""
