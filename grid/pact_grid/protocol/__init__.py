"""The types that the planner, the coordinator and the workers share."""
