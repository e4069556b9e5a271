"""The LaTeX and HTML renderers."""
