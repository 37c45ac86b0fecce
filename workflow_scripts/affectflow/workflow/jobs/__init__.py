"""One module for each rule, whose `run` takes the rule's task, inputs and outputs by name."""
