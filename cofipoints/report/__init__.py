"""Tables, plots and the HTML report, built from stored results without training."""
