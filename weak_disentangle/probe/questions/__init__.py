"""The kinds of question that a judge is asked. Each is one file that fills `base.Question`."""
