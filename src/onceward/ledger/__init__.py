"""The ledger: the durable record of each action, from its proposal to its outcome.

An *effect* is a tool call that is not read-only. The ledger starts an effect at most once and keeps
its outcome. It knows nothing of models. Read the modules in this order:

- `effects` holds the table, its states and the SQL for each transition.
- `executor` sends an effect that has been claimed, and stores the outcome.
- `attempt` calls the tool once, and decides what the way the call ended proves.
- `reviews` and `review_executor` handle effects that staff must approve.
"""
