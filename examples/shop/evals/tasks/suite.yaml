description: Customers' tasks, each graded by the state that it leaves the shop in. They are model-labelled.
min_score: 70%
checks: [final_state]
