//! A gateway between AI agents and real systems, inside your own program.
//!
//! [`Gateway::start`] does what `reach serve` does. A [`Caller`] then makes calls without HTTP, under the same
//! policy, approvals and record.
//!
//! ```no_run
#![doc = include_str!("../examples/refund.rs")]
//! ```

mod backend;
mod cli;
mod commands;
mod demo;
mod embedded;
mod flags;
mod log;
mod output;
mod project;
mod reachability;
mod reload;
mod schedule;
mod signals;
mod viewpoint;
mod waiting;

#[doc(hidden)]
pub use cli::run_command;
pub use embedded::caller::Caller;
pub use embedded::gateway::Gateway;
pub use embedded::values::{ActionRequest, ActionResult, Error, Failure, Status, ToolFormat};

/// The stack of each thread. Compiling a schema recurses along its references, and large APIs have long chains of them.
/// Unused stack costs nothing.
const STACK_BYTES: usize = 256 << 20;

/// Lets the gateway run other programs: `process` receptors, and MCP servers over stdio. Call it first in `main`.
///
/// The gateway starts your binary again to supervise each program. There this function does that work and
/// exits; otherwise it returns at once. Without it, calls of such tools fail and nothing is started.
pub fn supervise_programs() {
    reach_sandbox::take_over();
}

/// Each costly call has a thread while it works or waits for its turn, and there must be one left for the others.
const MAX_THREADS: usize = 4096;

fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .thread_stack_size(STACK_BYTES)
        .max_blocking_threads(MAX_THREADS)
        .enable_all()
        .build()
}
