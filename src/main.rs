/// Under load, the system's allocator takes a fifth of the time of a webhook.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    synapsea::cli::main()
}
