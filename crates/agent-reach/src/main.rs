//! The `reach` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // Freed memory goes back to the system at once. By default it is kept for seconds, so large calls that
    // `limits.memory` lets in one after another would still add up.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    agent_reach::supervise_programs();
    agent_reach::run_command()
}
