//! The `reach` command.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    agent_reach::supervise_programs();
    agent_reach::run_command()
}
