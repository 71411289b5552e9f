//! The `tackroom` command.

mod cli;

fn main() -> std::process::ExitCode {
    tackroom::serve_compile_request();
    cli::main()
}
