instructions: Say when an order comes.
model: small
tools:
  find_order:
    parameters:
      number: string
  close_account:
    canned: Closed.
contract:
  evals:
  - orders
  policy:
    deny_tools:
    - close_account
variants:
  careful:
    instructions: Say when an order comes. Never close an account.
