"""Result directories: their file formats, and the search and test results that they store."""
