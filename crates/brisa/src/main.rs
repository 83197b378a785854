//! The `brisa` program: the command line, with only the built-in workers.

fn main() -> std::process::ExitCode {
    brisa::main(brisa::builtins())
}
