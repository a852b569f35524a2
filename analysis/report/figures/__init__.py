"""The figures of the report. `analysis.figures` draws four of them on a user's own axes."""
