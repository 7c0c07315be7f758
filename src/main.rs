fn main() -> std::process::ExitCode {
    synapsea::cli::main()
}
