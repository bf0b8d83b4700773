"""Importers of objects in the user's code. Each describes its framework's object as a tree, and translates that.

Every attribute that differs from the framework's default is in the loss report. Data with no mapping is preserved under
`x-FORMAT`. Code is lost, with the reason: dynamic instructions, hooks, validators, middleware and a graph's own nodes.

Where such code could stop a call or an answer, the import needs `--allow-loss`. That holds for guardrails that PACT
cannot run, hooks at tools, output validators, middleware, code that chooses which tools are on offer, and a graph's
interrupts.

An OpenAI client with its own base URL becomes an `endpoint`, and any other model a `provider`. A key that came from an
environment variable becomes that variable's name, in `api_key_env`. Other keys, and the values of headers and
environments, are lost.
"""
