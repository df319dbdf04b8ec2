//! The `reach` command.

fn main() -> std::process::ExitCode {
    agent_reach::supervise_programs();
    agent_reach::run_command()
}
