description: The same clerk, without the tools that can do harm.
tools: [find_order]
