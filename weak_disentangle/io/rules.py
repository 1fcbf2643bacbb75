"""The editions of the rules of reading."""

# A run records the rules by which its data was read, and asks for the same when it resumes.
# Rules 1 know fewer image formats, follow no linked folder, let an open quote swallow the rest of
# a CSV file, take an array's text literally, and split copies of an image.
RULES = 2
