//! The `tackroom` command.

mod cli;
mod mcp;
mod server;

fn main() -> std::process::ExitCode {
    tackroom::serve_compile_request();
    cli::main()
}
