"""Works out the role of each column in a table of forecasts, and arranges the rows by them."""
