//! The `pagewarden` command.

// Pages are large, short-lived buffers, which the system's allocator maps and unmaps each time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    pagewarden::main()
}
