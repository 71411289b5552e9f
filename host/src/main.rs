//! The `tackroom` command.

mod cli;
mod mcp;

fn main() -> std::process::ExitCode {
    tackroom::serve_compile_request();
    cli::main()
}
