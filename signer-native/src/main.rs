//! The `toolstamp` command.

fn main() -> std::process::ExitCode {
    toolstamp::run()
}
