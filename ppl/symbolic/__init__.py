"""Full conditionals and their families, the joint of a cycle, and cheaper equal densities."""
