"""The reader of tables as people save them.

A text table goes through these steps:

1. `files` reads the bytes, within the size limits, and `text` decodes them and empties comments.
2. `sniffing` looks at the first rows for the separator, and `header` for the columns' names.
3. `table` describes the columns, so that the caller can choose among them.
4. `parsing` has pandas read every row, and checks the result.

`frames.read_frame` takes all four for a table with named columns, and also reads Parquet.

A reader never guesses in silence. What is faulty or ambiguous raises an `InputError` that names the
remedy, and what is skipped or assumed adds a sentence to the list `notes`, which the command
prints. docs/data.md states the rules.
"""
