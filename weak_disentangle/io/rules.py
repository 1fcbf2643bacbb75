"""The editions of the rules of reading."""

# A run records the rules by which its data was read, and asks for the same when it resumes.
# Rules 1 know fewer image formats, follow no linked folder, let an open quote swallow the rest of
# a CSV file, take an array's text literally, and split copies of an image.
# Rules 1 and 2 read TIFF with Pillow, apply no colour profile, take the first frame of an
# animation, count the images in a system's own folders, and never fit a range to deep images.
RULES = 3
