fn main() -> std::process::ExitCode {
    sidecar::main(outrigger_registrar::run)
}
