"""Reports on results: the terminal summary, summary.csv, LaTeX tables, figures and report.html."""
