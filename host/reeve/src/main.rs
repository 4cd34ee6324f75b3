fn main() -> std::process::ExitCode {
    // Only the host runs for long. Another command that has this word merely starts twice.
    if std::env::args_os().any(|argument| argument == "up") {
        reeve::memory::allocator::restart_tuned();
    }
    reeve::cli::main()
}
