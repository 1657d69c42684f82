"""Text, plots and the HTML report. This layer formats, and computes nothing."""
