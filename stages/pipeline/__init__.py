"""Links the stages: the current choices, and the steps that follow from them."""
