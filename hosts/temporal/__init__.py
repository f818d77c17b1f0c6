"""Durable waits in Temporal: a Session is a workflow, and observers do the watching."""

from temporalio import workflow

# So that a workflow's file can import this without a word to the sandbox.
with workflow.unsafe.imports_passed_through():
    from wakeon.hosts.temporal.observer import Observer
    from wakeon.hosts.temporal.waiting import wait_for
    from wakeon.rendering import render

__all__ = ["Observer", "render", "wait_for"]
