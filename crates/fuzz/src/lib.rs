//! Fuzz targets for the parsers that this project wrote. `scripts/fuzz` runs them.
//!
//! A target fails if it panics, hangs, or returns an error, which says which promise was broken.

mod arguments;
mod mcp;
mod openapi;
mod tape;

use anyhow::{Result, anyhow, bail};

use tape::Tape;

/// The stack of a target's thread. It is large because the gateway too compiles schemas on a large one.
const STACK_BYTES: usize = 256 << 20;

/// Gives one input to the target called `name`.
pub fn run(name: &str, input: &[u8]) -> Result<()> {
    let target = match name {
        "arguments" => arguments::repair,
        "dates" => arguments::dates,
        "mcp" => mcp::message,
        "openapi" => openapi::import,
        _ => bail!("there is no target `{name}`"),
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        thread.spawn_scoped(scope, || target(&mut Tape::new(input)))?.join().map_err(|_| anyhow!("it panicked"))?
    })
}
