//! Tests of features specific to the Rust interface: closures, panics, return values and borrows.
//! `tests/c` covers the scheduling behaviour that all interfaces share.

#![cfg(not(loom))]

mod batches;
mod captures;
mod composition;
mod config;
mod fork_join;
mod futures;
mod groups;
mod loops;
mod monitoring;
mod nested_scopes;
mod nested_waits;
mod panics;
mod reentrancy;
mod retained_memory;
mod shutdown;
mod support;
mod thread_state;
mod threads;
