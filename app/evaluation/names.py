"""The names of the comparators and tables in a model's evaluation. They are saved with the model, so never change."""

CLOCK = "Clock only"  # the comparator that knows nothing but the length of stay
CLOCK_ALERTS_AFTER = 60  # hours

BY_DEMOGRAPHICS = "By age, sex, race and unit"
BY_METHOD = "Subgroups"  # those that the method's paper reports

# Two of the estimates of the time since infection.
NEIGHBOUR = "Nearest neighbour"
NULL = "Random null"
