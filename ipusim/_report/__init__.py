"""Tables, plots, HTML and traces, made from plain records."""
