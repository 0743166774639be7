"""What runs on a worker.

Imports point down this list: `hooks`, `startup`, `jobs/`, `locking/`, `gate/`, `stopping/`,
`keeper/`, `wrapping`, `marks`.
"""
