"""Labels along a recording, by speaker: tier files, a figure, and the time in each class."""
